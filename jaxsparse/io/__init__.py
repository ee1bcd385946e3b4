"""Tables in; model files, C and ONNX out."""
