"""One graph of a model's live part, and C and ONNX from it."""
