"""From a user's X to what a network reads."""
