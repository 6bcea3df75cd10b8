"""Accepted corrections, put into a copy of the table."""


def apply_corrections() -> None:
    raise NotImplementedError
