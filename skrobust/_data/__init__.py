"""From a user's X and y to what a network reads and is compared with."""
