"""The audit of every cell."""


def audit_table() -> None:
    raise NotImplementedError
