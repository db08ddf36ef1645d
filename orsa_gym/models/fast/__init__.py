"""The fast path: a model's own step, recorded once and then run by ONNX Runtime. docs/performance.md describes it."""
