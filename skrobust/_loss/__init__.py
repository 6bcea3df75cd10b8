"""Losses, links and penalties. Each takes NumPy arrays or torch tensors."""
