"""How a batch without labels differs from the training rows."""


class Monitoring: ...


def monitor() -> None:
    raise NotImplementedError
