"""The values that the tuner may give a constant, laid out on a line where one step is about a doubling."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from trialforge.agents.constants.find import Constant
from trialforge.agents.constants.literal import Value, words
from trialforge.config.specialists import Range

# What a name suggests. These are first guesses, which measurements overrule.
_PLUMBING = (
    r"log(ging)?|print|save|checkpoint|ckpt|eval|val|valid|validation|test|verbose|debug|workers|jobs|threads"
    r"|device|gpus?|rank_id|local_rank|world_size|port|version|id|vocab|classes|wandb|resume|timeout|pi"
)
_RATE = r"lr|learning_rate|step_size"
_MINOR = r"eps|epsilon|tol|clip"
_WORK = r"(?<!warmup_)(?<!decay_)(steps|epochs?|iters?|iterations|estimators)|batch|seconds|examples|tokens"
_CAPACITY = r"hidden|width|layers?|depth|dim|d_model|embd|embed|embedding|channels|context|units"
_FIRST_AFTER_ZERO: dict[str, int | float] = {
    "momentum|beta|ema": 0.9,
    "dropout|drop|smoothing|mixup": 0.1,
    "decay|wd": 0.01,
}
_STEPS_IN_A_RANGE = 6


@dataclass(frozen=True)
class Axis:
    constant: Constant
    scale: Literal["log", "odds", "linear", "choice"]
    """`odds` keeps a fraction inside (0, 1), and moves 0.999 by its distance from 1."""
    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    choices: tuple[Value, ...] = ()
    anchor: float = 1
    """A value that is not zero. It gives the sign, and zero lies two steps below it."""

    def suggests(self, pattern: str) -> bool:
        return _suggests(self.constant, pattern)

    @property
    def weight(self) -> float:
        """How much it is likely to matter, before anything is measured."""
        return 1.6 if self.suggests(_RATE) else 0.35 if self.suggests(_MINOR) else 1

    @property
    def has_range(self) -> bool:
        return math.isfinite(self.high)

    @property
    def is_amount(self) -> bool:
        """False for choices such as names and switches, of which none is twice another."""
        return all(map(_is_positive, self.choices))

    @property
    def costs_time(self) -> bool:
        return self.is_amount and self.anchor >= 1 and self.suggests(f"{_WORK}|{_CAPACITY}")

    @property
    def costs_size(self) -> bool:
        return self.costs_time and self.suggests(_CAPACITY)

    def holds(self, value: Value) -> bool:
        """False for a value from before someone changed the constant's type."""
        return self.scale == "choice" or not isinstance(value, str)

    def allows(self, value: Value) -> bool:
        if self.scale == "choice":
            return value in self.choices
        return not isinstance(value, str) and self.low <= value <= self.high

    def position(self, value: Value) -> float:
        if self.scale == "choice":  # so far apart that one says nothing about the next
            return 10.0 * (self.choices.index(value) if value in self.choices else -1)
        if self.scale == "linear":
            return _STEPS_IN_A_RANGE * (float(value) - self.low) / (self.high - self.low)
        if value == 0:
            return self.position(self.anchor) - 2
        size = abs(float(value))
        return math.log2(size / (1 - size) if self.scale == "odds" else size)

    def cost_terms(self, value: Value) -> list[float]:
        """What the logarithm of a time or a size is taken to be linear in."""
        if self.scale != "choice":
            return [self.position(value)]
        if self.is_amount:
            return [math.log2(float(value if _is_positive(value) else self.choices[0]))]
        return [float(value == choice) for choice in self.choices]

    def value(self, position: float) -> Value:
        """The readable value nearest to a position, inside the range."""
        if self.scale == "linear":
            number = self.low + position / _STEPS_IN_A_RANGE * (self.high - self.low)
            number = round(number, 1 - math.floor(math.log10((self.high - self.low) / 2)))
        else:
            number = 2.0 ** min(max(position, -40), 40)
            if self.scale == "odds":
                rest = _two_digits(min(number, 1) / (1 + number))
                number = rest if number <= 1 else round(1 - rest, 14)
            else:
                number = self._whole(number) if self.whole else _two_digits(number)
            number = math.copysign(number, self.anchor)
        if self.whole:
            return int(min(max(round(number), self.low), self.high))
        return float(min(max(number, self.low), self.high))

    def share_of(self, move: tuple[Value, Value], value: Value) -> float:
        """How far along a move a value lies: 0 at its start, 1 at its end."""
        start, end = map(self.position, move)
        if self.scale == "choice" or start == end:
            return float(value == move[1])
        return (self.position(value) - start) / (end - start)

    def near(self, steps: Collection[float]) -> list[Value]:
        """The other values at these distances from the current one, both ways."""
        current = self.constant.value
        if self.scale == "choice":
            return [choice for choice in self.choices if choice != current]
        here = self.position(current) + (2 if current == 0 and self.scale != "linear" else 0)
        values = [self.value(here + way * step) for step in (0, *steps) for way in (1, -1)]
        return [value for value in dict.fromkeys(values) if value != current]

    def _whole(self, number: float) -> float:
        """A width such as 128 stays a multiple of 8, which heads and kernels divide."""
        if self.anchor % 8 == 0 and self.anchor % 25 and number >= 8:
            unit: int = max(8, 2 ** (int(math.log2(number)) - 2))
            return round(number / unit) * unit
        return max(1, _two_digits(number))


def axis_for(constant: Constant, given: Range | None, seen: Collection[Value] = ()) -> Axis | None:
    """None where it is not for tuning. `seen` holds its earlier values: 0.5 that was 2.0 is no fraction."""
    value, given = constant.value, given or constant.range
    if given is None and (constant.idle or _suggests(constant, _PLUMBING)):
        return None
    listed = (given.choices if given else constant.choices) or ()
    if listed or (isinstance(value, bool) and given is None):
        return Axis(constant, "choice", choices=listed or (False, True))
    if isinstance(value, str | bool):
        return None
    if given and given.low is not None and given.high is not None:
        whole = isinstance(value, int) and given.low % 1 == given.high % 1 == 0
        anchor = value if value > 0 else given.high if not given.log else given.low
        return Axis(constant, "log" if given.log else "linear", given.low, given.high, whole, anchor=anchor)
    if isinstance(value, int) and value == -1:  # means "all" or "never"
        return None
    first = next((first for name, first in _FIRST_AFTER_ZERO.items() if _suggests(constant, name)), None)
    if isinstance(value, int) and _suggests(constant, "steps|iters|warmup|epochs"):
        first = 1 if _suggests(constant, "epochs") else 50
    anchor = value or first or (0.1 if isinstance(value, float) else 0)
    if anchor == 0:  # a whole number that is zero is a switch or an index
        return None
    fraction = all(abs(float(item)) < 1 for item in (anchor, *seen) if not isinstance(item, str))
    return Axis(constant, "odds" if fraction else "log", whole=isinstance(anchor, int), anchor=anchor)


def _suggests(constant: Constant, pattern: str) -> bool:
    return bool(re.search(f"(^|_)({pattern})(_|$)", "_".join(words(constant.names[0]))))


def _is_positive(value: Value) -> bool:
    return not isinstance(value, str | bool) and value > 0


def _two_digits(number: float) -> float:
    return float(f"{number:.2g}")
