"""Builds ONNX Runtime from source."""
