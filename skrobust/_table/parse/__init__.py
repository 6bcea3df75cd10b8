"""The formats of columns, and their cells parsed into a `Table`."""
