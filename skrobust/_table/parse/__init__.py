"""What each column holds, settled without y, and its cells parsed into a `Table`."""
