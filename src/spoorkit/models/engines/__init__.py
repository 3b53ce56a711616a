"""One small interface over OpenVINO (CPUs), PyTorch (CUDA and MPS) and ONNX Runtime (DirectML and Core ML)."""
