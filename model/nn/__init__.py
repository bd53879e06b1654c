"""PyTorch layers, trained with the hardware's own arithmetic."""
