"""What runs the ops: the C++ library, onnxruntime-extensions and onnx's evaluator."""
