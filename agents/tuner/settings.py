"""The settings of a recipe that a trial records, for the view `parameters`."""

from collections.abc import Iterable

from trialforge.agents.constants.find import Constant
from trialforge.agents.constants.literal import Value
from trialforge.agents.tuner.ranges import axis_for

MOST_SETTINGS = 200


def tunable_settings(constants: Iterable[Constant], team: Iterable[object]) -> dict[str, Value]:
    """A range in a specialist's `ranges` makes any constant tunable."""
    ranged = {name for spec in team for name in getattr(spec, "ranges", ())}
    tunable = [
        constant
        for constant in constants
        if any(name in ranged for name in constant.names) or axis_for(constant, None)
    ]
    return {constant.name: constant.value for constant in tunable[:MOST_SETTINGS]}
