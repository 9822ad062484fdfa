"""Effects, with no knowledge of ONNX Runtime."""
