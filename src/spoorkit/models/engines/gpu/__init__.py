"""ONNX graphs executed by PyTorch in batches, on CUDA or MPS."""
