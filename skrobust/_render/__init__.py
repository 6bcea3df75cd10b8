"""Text, charts and pages. Nothing here computes a result."""
