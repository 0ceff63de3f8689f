"""Finds a specialist, a sandbox or an executor: a built-in one, an installed package's, or by import path."""

import pkgutil
from collections.abc import Collection, Mapping
from importlib.metadata import entry_points
from typing import Any, Literal

from trialforge.errors import BadInput

Group = Literal["specialists", "sandboxes", "executors"]
"""A package declares its own under the entry points `trialforge.GROUP`."""


def plugin_names(group: Group, built_in: Collection[str]) -> list[str]:
    return [*dict.fromkeys([*built_in, *sorted(_installed(group))])]


def check_plugin_name(group: Group, name: str, built_in: Collection[str]) -> str:
    """Imports nothing. Raises `ValueError`, for the reader of the name to say where it stood."""
    if name in built_in or ":" in name or name in _installed(group):
        return name
    known = ", ".join(plugin_names(group, built_in))
    raise ValueError(f"{name!r} is none of the {group}; use {known}, or an import path such as package:Class")


def load_plugin(group: Group, name: str, built_in: Mapping[str, str]) -> Any:
    """`built_in` holds import paths by name. No installed package can take one of those names."""
    if name in built_in:
        return pkgutil.resolve_name(built_in[name])
    try:
        path = _installed(group).get(check_plugin_name(group, name, built_in), name)
    except ValueError as error:
        raise BadInput(str(error)) from error
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise BadInput(
            f"{path} cannot be imported ({error}); install its package beside trialforge, or correct the name"
        ) from error
    if not callable(found):
        raise BadInput(f"{path} is no class or function; name one, as in package:Class")
    return found


def _installed(group: Group) -> dict[str, str]:
    return {point.name: f"{point.module}:{point.attr}" for point in entry_points(group=f"trialforge.{group}")}
