"""The sections on a classifier. `answers` and `worst_case` run its network."""
