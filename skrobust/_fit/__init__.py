"""A plan and rows in, a fitted model out. The only package that imports skorch."""
