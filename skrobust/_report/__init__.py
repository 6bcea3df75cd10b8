"""What can be guaranteed of a fitted model.

A section is a function that returns a NamedTuple of numbers, whose `describe` puts them
into words. `building` calls the sections in order.
"""
