"""The dataset format: safetensors shards and a JSON manifest."""
