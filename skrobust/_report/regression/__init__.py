"""The sections on a regressor. `predictions` runs its network."""
