"""A parsed `Table` as a matrix of features."""
