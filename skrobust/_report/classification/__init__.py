"""The sections on a classifier."""
