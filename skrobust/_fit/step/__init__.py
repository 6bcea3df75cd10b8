"""One update: the gradients, then descent, projection and averaging."""
