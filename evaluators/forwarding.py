"""Carries the calls of an `Evaluator` to one on another machine, whatever their arguments are."""

import inspect
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

from trialforge.evaluators.evaluator import Evaluator
from trialforge.evaluators.progress.monitor import CurveListener

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_STAY_HERE = ("self", "cancel", "gpus", "starting", "trained", "listener")
"""The other machine has its own GPUs, and an evaluation there holds its slot until it is scored."""


@dataclass(frozen=True)
class Call:
    """A method of `Evaluator`, and its arguments by name. They can be pickled, and a `Path` is a folder of code."""

    method: str
    arguments: Mapping[str, Any]
    listener: CurveListener | None = None
    """Gets a run's curves as they grow. It is not pickled: the other side sets one that sends them back."""

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"listener": None}

    def converted(self, kind: type, convert: Callable[[Any], object]) -> Self:
        """With each argument of this type replaced, as when a folder travels as an archive."""
        changed = {name: convert(value) for name, value in self.arguments.items() if isinstance(value, kind)}
        return replace(self, arguments={**self.arguments, **changed})

    def make(self, evaluator: Evaluator, gpus: tuple[str, ...], cancel: threading.Event) -> Any:
        method = getattr(evaluator, self.method)
        here = {"gpus": gpus, "listener": self.listener, "cancel": cancel}
        taken = inspect.signature(method).parameters
        return method(**self.arguments, **{name: it for name, it in here.items() if name in taken})


def _forwarded(
    method: Callable[Concatenate[Evaluator, _Arguments], _Result],
) -> Callable[Concatenate["ForwardingEvaluator", _Arguments], _Result]:
    signature = inspect.signature(method)

    def forward(
        self: "ForwardingEvaluator", /, *given: _Arguments.args, **named: _Arguments.kwargs
    ) -> _Result:
        arguments = signature.bind(self, *given, **named).arguments
        if starting := arguments.get("starting"):
            starting()
        sent = {name: it for name, it in arguments.items() if name not in _STAY_HERE}
        call = Call(method.__name__, sent, arguments.get("listener"))
        return cast(_Result, self.forward(call.converted(Path, Path.absolute), arguments["cancel"]))

    return forward


class ForwardingEvaluator(ABC):
    """It has each public method of `Evaluator`, with the same arguments."""

    measure = _forwarded(Evaluator.measure)
    smoke = _forwarded(Evaluator.smoke)
    probe = _forwarded(Evaluator.probe)
    check = _forwarded(Evaluator.check)

    @abstractmethod
    def forward(self, call: Call, cancel: threading.Event) -> Any:
        """Give what `call.make` gives on the other machine. Safe to call from many threads.

        Raises `Cancelled` soon after `cancel` is set, and `HarnessFault` where another try may succeed.
        """


AnyEvaluator = Evaluator | ForwardingEvaluator
