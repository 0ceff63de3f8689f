"""Seeded landscapes that stand in for a recipe, its specialists and its evaluator.

A recipe is a tuple of knobs, all 0 at the baseline, and each of four specialists edits the knobs of its own
surface. The baseline's true score is 0, and the best that its design allows is 100.
"""

import math
from random import Random

Recipe = tuple[float, ...]
SPECIALISTS = ("architecture", "optimizer", "data", "regularization")
EVALUATIONS = 300
"""What a search may spend on one landscape. A run that fails counts."""
_SPREAD = 2.0
"""How far a knob's best value lies from the baseline's, in typical edits."""


class Smooth:
    """A bowl for each knob. Some surfaces hold more of the gain than others."""

    noise = 0.5
    sizes = (6, 6, 6, 6)

    def __init__(self, seed: object) -> None:
        self.random = random = Random(f"{type(self).__name__} {seed}")
        self.start: Recipe = (0.0,) * sum(self.sizes)
        knobs = iter(range(len(self.start)))
        self.surfaces = {
            name: [next(knobs) for _ in range(size)]
            for name, size in zip(SPECIALISTS, self.sizes, strict=True)
        }
        richness = [random.lognormvariate(0, 1) for _ in self.sizes]
        self.steep = [
            rich * random.lognormvariate(0, 0.5)
            for rich, size in zip(richness, self.sizes, strict=True)
            for _ in range(size)
        ]
        self.best = [random.gauss(0, _SPREAD) for _ in self.start]

    def value(self, recipe: Recipe) -> float:
        """The true score."""
        return 100 * (1 - self._distance(recipe, self.best))

    def fails(self, recipe: Recipe, specialist: str, random: Random) -> bool:
        return False

    def edit(self, recipe: Recipe, specialist: str, random: Random) -> Recipe:
        knob = random.choice(self.surfaces[specialist])
        return (*recipe[:knob], recipe[knob] + random.gauss(0, 1), *recipe[knob + 1 :])

    def cross(self, recipe: Recipe, mate: Recipe, specialist: str, random: Random) -> Recipe:
        """Each knob from either. Where that is nothing new, the specialist edits it."""
        child = tuple(random.choice(pair) for pair in zip(recipe, mate, strict=True))
        return self.edit(child, specialist, random) if child in (recipe, mate) else child

    def anywhere(self, random: Random) -> Recipe:
        """For random search, which is told how far to look."""
        return tuple(random.gauss(0, _SPREAD) for _ in self.start)

    def _distance(self, recipe: Recipe, best: list[float]) -> float:
        """As a share of the baseline's."""
        left = sum(steep * (x - top) ** 2 for steep, x, top in zip(self.steep, recipe, best, strict=True))
        return left / sum(steep * top**2 for steep, top in zip(self.steep, best, strict=True))


class Noisy(Smooth):
    """Most good edits gain less than the noise."""

    noise = 4.0


class Failing(Smooth):
    """Each specialist breaks 30% to 90% of its edits, and each knob has a cliff beyond its best value."""

    def __init__(self, seed: object) -> None:
        super().__init__(seed)
        self.clumsiness = {name: self.random.uniform(0.3, 0.9) for name in SPECIALISTS}

    def fails(self, recipe: Recipe, specialist: str, random: Random) -> bool:
        beyond = any(
            (x - top) * math.copysign(1, top) > 0.5 for x, top in zip(recipe, self.best, strict=True)
        )
        return random.random() < self.clumsiness[specialist] or beyond


class Rugged(Smooth):
    """The first knob chooses among three designs, and the baseline's is the trap.

    The other two start below the baseline, want other values for about half of the knobs, and peak anywhere
    from 50 to 400. Ripples between neighbouring knobs put small local peaks all over.
    """

    noise = 1.0
    sizes = (1, 3, 3, 3)

    def __init__(self, seed: object) -> None:
        super().__init__(seed)
        random = self.random
        self.steep[0] = 0
        self.designs = [(100.0, 0.0, self.best)]
        for _ in range(2):
            best = [random.choice([top, random.gauss(0, _SPREAD)]) for top in self.best]
            self.designs.append((random.uniform(50, 400), random.uniform(20, 60), best))
        self.phases = [random.uniform(0, 2 * math.pi) for _ in self.start[2:]]

    def value(self, recipe: Recipe) -> float:
        peak, dip, best = self.designs[int(recipe[0])]
        ripples = sum(
            math.sin(2 * (x + y) + phase) - math.sin(phase)
            for x, y, phase in zip(recipe[1:], recipe[2:], self.phases, strict=False)
        )
        return peak - (peak + dip) * self._distance(recipe, best) + 2 * ripples

    def edit(self, recipe: Recipe, specialist: str, random: Random) -> Recipe:
        if specialist != SPECIALISTS[0]:
            return super().edit(recipe, specialist, random)
        return ((recipe[0] + random.choice([1, 2])) % 3, *recipe[1:])

    def anywhere(self, random: Random) -> Recipe:
        return (random.randrange(3), *super().anywhere(random)[1:])


LANDSCAPES = {"smooth": Smooth, "rugged": Rugged, "failing": Failing, "noisy": Noisy}
