"""A trial's curves as lines of a terminal."""

from typing import Any

from trialforge.cli.output import say
from trialforge.stats.curves import interpolate
from trialforge.text import one_line

_BARS = "▁▂▃▄▅▆▇█"
_WIDTH, _SHORT_WIDTH = 40, 20


def print_curves(trial: dict[str, Any]) -> None:
    """The trial's main curve and the head's share their scales, so a shorter line is a shorter run."""
    if not (curves := trial["curves"]):
        return
    first = [curve for curve in curves if curve["seed"] == curves[0]["seed"]]
    head = trial["head_curve"]
    compared = [(first[0]["name"], first[0]), *([(f"the head, trial {head['trial']}", head)] if head else [])]
    say("", "Its curves so far:" if first[0]["running"] else "Its curves, as it reported them:")
    for group in (compared, *([(curve["name"], curve)] for curve in first[1:])):
        for (name, curve), line in zip(group, _sparklines([curve for _, curve in group]), strict=True):
            ends = f"{curve['values'][0]:.5g} to {curve['values'][-1]:.5g} at step {curve['steps'][-1]:.10g}"
            say(f"  {one_line(name, 20):<20} {line:<{_WIDTH}} {ends}")


def short_line(curve: dict[str, Any]) -> str:
    """The curve's shape and its latest point."""
    latest = f"{one_line(curve['name'], 20)} {curve['values'][-1]:.5g} at step {curve['steps'][-1]:.10g}"
    return f"{_sparklines([curve], _SHORT_WIDTH)[0]} {latest}"


def _sparklines(curves: list[dict[str, Any]], width: int = _WIDTH) -> list[str]:
    start, end = min(curve["steps"][0] for curve in curves), max(curve["steps"][-1] for curve in curves)
    steps = [min(start + (end - start) * (column + 1) / width, end) for column in range(width)]
    sampled = [
        [interpolate(step, curve["steps"], curve["values"]) for step in steps if step <= curve["steps"][-1]]
        or curve["values"][-1:]
        for curve in curves
    ]
    low, high = min(map(min, sampled)), max(map(max, sampled))
    return ["".join(_BARS[round(7 * (x - low) / (high - low or 1))] for x in line) for line in sampled]
