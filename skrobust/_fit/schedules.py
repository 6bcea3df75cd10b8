"""Learning rates, and what each schedule does when progress stalls."""

import math
from dataclasses import dataclass

# Adam's first steps after a restart are as large as it ever takes.
_WARM_UP_SHARE = 0.05


@dataclass
class Schedule:
    """A constant rate. A step is counted from the start of the schedule."""

    rate: float
    #: Training ends once this many steps are done.
    last_step: float = math.inf

    def rate_at(self, step: int) -> float:
        return self.rate

    def stall(self, step: int, patience_steps: int) -> None:
        """React to a loss that has stopped improving."""
        self.last_step = step

    def end_epoch(self, rows_seen: int) -> None:
        """React to the end of an epoch."""


class Adaptive(Schedule):
    """Divide the rate by 5 at each stall, and stop at the one after it reaches 1e-6."""

    def stall(self, step: int, patience_steps: int) -> None:
        if self.rate <= 1e-6:
            self.last_step = step
        self.rate /= 5


class InverseScaling(Schedule):
    """Divide the first rate by a power of the rows seen in earlier epochs."""

    def __init__(self, rate: float, power: float, rows_seen: int) -> None:
        self._first_rate, self._power = rate, power
        self.end_epoch(rows_seen)

    def end_epoch(self, rows_seen: int) -> None:
        self.rate = self._first_rate / (rows_seen + 1) ** self._power


class Cosine(Schedule):
    """Rise briefly, then fall to zero along half a cosine.

    A stall at a high rate is mostly the rate's own noise. So it does not end training
    at once: the rest of the fall is taken quickly first.
    """

    def __init__(self, rate: float, n_steps: int) -> None:
        self.rate = rate
        self._start, self._end = 0, n_steps
        self._warm_up = _WARM_UP_SHARE * n_steps

    def rate_at(self, step: int) -> float:
        done = (step - self._start) / (self._end - self._start)
        rise = min(1, (step + 1) / (self._warm_up + 1))
        return self.rate * rise * (1 + math.cos(math.pi * done)) / 2

    def stall(self, step: int, patience_steps: int) -> None:
        if self.last_step < math.inf:
            return
        if step + patience_steps < self._end:
            self.rate = self.rate_at(step)
            self._start, self._end, self._warm_up = step, step + patience_steps, 0
        self.last_step = self._end


class Streaming(Schedule):
    """For a stream, which has no end to aim at: fall to a tenth, and stay there."""

    def __init__(self, rate: float, earlier_steps: int) -> None:
        self.rate, self._earlier_steps = rate, earlier_steps

    def rate_at(self, step: int) -> float:
        return self.rate * max(0.1, 100 / (100 + self._earlier_steps + step))
