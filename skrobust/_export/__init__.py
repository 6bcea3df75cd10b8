"""A fitted model, for other runtimes."""
