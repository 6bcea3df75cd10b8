"""Which rows of a table are wrong."""
