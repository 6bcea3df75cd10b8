"""Which rows a report is made on, and how much each of them counts."""
