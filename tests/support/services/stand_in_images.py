"""Images made from this machine's files, in place of a registry's."""

import importlib.metadata
import importlib.util
import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path

PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
BASE = f"python:{PYTHON.removeprefix('python')}-slim-bookworm"
_LEFT_OUT = {"site-packages", "dist-packages", "test", "idlelib", "EXTERNALLY-MANAGED", "sitecustomize.py"}


def _programs(source):
    yield source
    for folder, names, files in os.walk(source):
        names[:] = set(names) - _LEFT_OUT
        yield from (Path(folder, name) for name in files if name.endswith(".so"))


def import_image(api, name, files, links=None, changes=()):
    """`files` maps paths in the image to this machine's. The libraries of its programs come along."""
    programs = [file for source in files.values() for file in _programs(Path(source))]
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    libraries = {os.path.normpath(path): path for path in re.findall(r"\s(/\S+) \(0x", listing)}

    def keep(entry):
        return (
            None
            if Path(entry.name).name in _LEFT_OUT or re.search(r"/config-3|\.opt-\d", entry.name)
            else entry
        )

    with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
        with tarfile.open(archive.name, "w", dereference=True) as tar:
            for target, source in (libraries | files).items():
                tar.add(source, target, filter=keep)
            for target, destination in (links or {}).items():
                entry = tarfile.TarInfo(target)
                entry.type, entry.linkname = tarfile.SYMTYPE, destination
                tar.addfile(entry)
            entry = tarfile.TarInfo("tmp")
            entry.type, entry.mode = tarfile.DIRTYPE, 0o1777
            tar.addfile(entry)
        repository, tag = name.split(":")
        api.import_image_from_file(archive.name, repository=repository, tag=tag, changes=list(changes))


def python_image(api, wheels, files=None):
    """In place of the official one. Its pip finds packages in the folder `wheels` alone."""
    program = Path(sys.executable).resolve()
    own = {
        str(program): program,
        sysconfig.get_path("stdlib"): sysconfig.get_path("stdlib"),
        "/bin/sh": "/bin/sh",
        "/opt/pip/pip": Path(importlib.util.find_spec("pip").origin).parent,
        "/wheels": wheels,
    }
    variables = (
        "PATH=/opt/bin:/usr/bin:/bin PYTHONPATH=/opt/pip PIP_COMPILE=0 PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels"
    )
    import_image(api, BASE, own | (files or {}), {"opt/bin/python": str(program)}, [f"ENV {variables}"])


def repack(package, folder):
    """The wheel that an installed package came from."""
    found = importlib.metadata.distribution(package)
    tag = max(re.findall(r"Tag: (\S+)", found.read_text("WHEEL")))  # py3, not py2
    name = re.sub(r"[-.]", "_", found.metadata["Name"])
    with zipfile.ZipFile(folder / f"{name}-{found.version}-{tag}.whl", "w") as wheel:
        for file in found.files:
            if file.suffix != ".pyc" and ".." not in file.parts and file.locate().exists():
                wheel.write(file.locate(), str(file))
