"""Fast paths for CUDA: fused cells, and graphs."""
