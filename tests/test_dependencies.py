"""What the source takes from other packages."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def imported(source):
    """Dotted names, such as `prefect.states.Failed`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def is_private(name):
    return bool(re.search(r"(^|\.)_(?!_)", name))


# The bundled tasks are users' code, with an environment of their own.
FOLDERS = set(PROJECT["tool"]["setuptools"]["package-dir"].values()) - {"tasks"}
SOURCES = {
    path.relative_to(ROOT): path.read_text() for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")
}


def foreign_imports():
    return {
        (str(path), name)
        for path, source in SOURCES.items()
        for name in imported(source)
        if not name.startswith("trialforge")
    }


def test_nothing_imports_a_private_name_of_a_dependency():
    assert [*map(is_private, imported("from a._b import c; from a import _b; import a.b_c"))] == [
        True,
        True,
        False,
    ]
    assert {found for found in foreign_imports() if is_private(found[1])} == set()
    assert [path for path, source in SOURCES.items() if "prefect._" in source] == []


def test_every_package_that_is_imported_is_declared():
    def plain(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    extras = [needs for name, needs in PROJECT["project"]["optional-dependencies"].items() if name != "dev"]
    declared = {plain(need) for needs in (PROJECT["project"]["dependencies"], *extras) for need in needs}
    # An extra may not be installed.
    providers = {**packages_distributions(), "google": ["protobuf"], "mlflow": ["mlflow-skinny"]}
    packages = {name.partition(".")[0] for _, name in foreign_imports()} - sys.stdlib_module_names
    assert {name for name in packages if not declared & {*map(plain, providers.get(name, [name]))}} == set()
