"""A fitted model, which knows nothing of training, and its saved form."""
