"""`export`: a model's step, or an agent with its encoder, as one ONNX graph."""
