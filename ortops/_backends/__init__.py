"""The kernels' hosts: the C++ library, and onnxruntime-extensions."""
