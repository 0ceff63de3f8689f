"""data/import_paths.txt has a line for each module of the release: its path, then the names that it defined.

A function or a class lists its parameters: `=` marks one that is given by name only, and `?` an optional one.
"""

import inspect
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

LINES = (Path(__file__).parent / "data/import_paths.txt").read_text().splitlines()
RELEASED = [
    (path, *entry.removesuffix(")").partition("("))
    for path, *entries in map(str.split, LINES)
    if find_spec("ray") or not path.endswith(("ray_cluster", "remote"))
    for entry in entries
]


def test_every_released_import_path_gives_its_names():
    """Mend a failure in core/released_paths.py."""
    assert [f"{path}.{name}" for path, name, *_ in RELEASED if not hasattr(import_module(path), name)] == []


def takes(function, parameters):
    if hasattr(function, "model_rebuild"):  # a record has no signature until it is built
        function.model_rebuild()
    named = {name.rstrip("=?"): None for name in parameters if "=" in name}
    try:
        inspect.signature(function).bind(*(name for name in parameters if "=" not in name), **named)
    except TypeError:
        return False
    return True


def test_every_released_function_and_class_takes_the_arguments_that_it_took():
    broken = []
    for path, name, is_callable, listed in RELEASED:
        every = listed.split(",") if listed else []
        if name == "Campaign":  # these two are read from its one `ending`, and cannot be given
            every = [parameter for parameter in every if parameter not in ("halted?", "outage?")]
        if hasattr(getattr(import_module(path), name), "model_fields"):
            continue  # its signature changes when it is first used; test_surface.py pins the fields
        calls = every, [parameter for parameter in every if not parameter.endswith("?")]
        if is_callable and not all(takes(getattr(import_module(path), name), call) for call in calls):
            broken.append(f"{path}.{name}({listed})")
    assert broken == []


def test_a_released_name_is_the_present_object():
    from trialforge.budget import Purse
    from trialforge.decide.budget import RemainingBudget
    from trialforge.state import State, fold

    assert Purse is RemainingBudget
    assert State is fold.State


def test_a_star_import_from_a_released_path_gives_its_names():
    names = {}
    exec("from trialforge.budget import *", names)
    assert {"Purse", "Ending", "run_bounds"} <= names.keys()


def test_a_name_that_never_existed_is_still_an_error():
    with pytest.raises(ImportError):
        from trialforge.budget import Wallet  # noqa: F401
