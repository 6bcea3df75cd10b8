"""What each column holds, and in which format: all that `fit` decides of reading."""
