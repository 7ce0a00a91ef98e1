"""kgdial's models and kernels, built again with PyTorch, ONNX Runtime and SciPy."""
