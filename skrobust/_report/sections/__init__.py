"""A section is a function that returns numbers, whose `describe` puts them in words."""
