"""Why each prediction is what it is."""


class Explanation: ...


def explain() -> None:
    raise NotImplementedError
