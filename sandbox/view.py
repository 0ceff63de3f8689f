"""The files and variables that a command sees."""

import math
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from trialforge.errors import BadInput
from trialforge.sandbox.folders import Scratch, harness_user
from trialforge.sandbox.interpreter import Interpreter
from trialforge.sandbox.protocol import Job
from trialforge.units import format_size

WORKDIR, OUTPUT, HOME, BIN = (Path("/trial", name) for name in ("work", "output", "home", "bin"))
TMP = Path("/tmp")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/cuda/bin:/usr/local/nvidia/bin"
HOSTNAME = "trial"
_TOP_FOLDERS = tuple(Path("/", name) for name in ("bin", "lib", "lib32", "lib64"))
_SYSTEM = ("/usr", "/nix/store", "/etc/alternatives", "/etc/ld.so.cache", "/etc/fonts", "/etc/ssl/certs")
_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "NUMBA", "RAYON")
_ENTRIES_CHECKED = 5000
_LARGEST_COPY = 10**9


@dataclass(frozen=True)
class Mount:
    source: Path
    target: Path
    writable: bool = False


@dataclass(frozen=True)
class View:
    mounts: list[Mount]
    """A folder comes before whatever is mounted inside it."""
    places: dict[str, Path]
    """Where things are inside, by the variable that says so."""


def environment(job: Job, places: Mapping[str, Path], path: str) -> dict[str, str]:
    threads = str(max(1, math.floor(job.caps.cpus)))
    defaults = {f"{name}_NUM_THREADS": threads for name in _THREAD_VARIABLES}
    defaults |= {"VECLIB_MAXIMUM_THREADS": threads, "PYTHONUNBUFFERED": "1", "LANG": "C.UTF-8"}
    defaults |= {"PATH": path, "USER": "trial", "LOGNAME": "trial"}
    return defaults | {name: str(place) for name, place in places.items()} | dict(job.env)


def system_links() -> dict[Path, Path]:
    """/bin and its like, where they are links into /usr."""
    return {path: path.readlink() for path in _TOP_FOLDERS if path.is_symlink()}


def covered(hidden: Iterable[Path], keep: Iterable[Path] = ()) -> list[Path]:
    """The fewest real paths whose masks hide `hidden` and leave the real paths in `keep`."""
    kept = set(keep)
    on_the_way = {parent for path in kept for parent in path.parents}
    found, waiting = set(), [Path(os.path.realpath(path)) for path in hidden]
    while waiting:
        path = waiting.pop()
        if path in kept or not os.path.lexists(path) or path.is_symlink():
            continue
        if path in on_the_way:
            waiting += path.iterdir()
        else:
            found.add(path)
    return sorted(path for path in found if found.isdisjoint(path.parents))


def build_view(job: Job, scratch: Scratch, interpreter: Interpreter | None, hidden: Iterable[Path]) -> View:
    """With no `interpreter`, an image brings the system."""
    shown = [path.absolute() for path in job.mounts]
    for path in (*shown, *job.inputs.values()):
        if not path.exists():
            raise BadInput(f"{path} is gone; put it back, or take it out of the task file")
    mounts = [Mount(_readable(path.resolve(), scratch), path) for path in _outermost(shown)]
    if interpreter:
        system = [path for path in (*map(Path, _SYSTEM), *_TOP_FOLDERS) if path.exists()]
        needed = _outermost([*system, *interpreter.paths, *shown])
        mounts = [mount for mount in mounts if mount.target in needed]
        others = set(needed) - set(shown) - set(system_links())
        mounts += [Mount(path.resolve(), path) for path in others]
        scratch.alias("python", str(interpreter.executable))
    scratch.alias(*(("python3", str(interpreter.executable)) if interpreter else ("python", "python3")))
    # A link inside a mounted folder may lead out of it.
    leading_out = [path.resolve() for path in shown if all(path != mount.target for mount in mounts)]
    for path in _outermost(leading_out):
        if not any(path.is_relative_to(mount.target) for mount in mounts):
            mounts.append(Mount(_readable(path, scratch), path))
    secret = covered(hidden, interpreter.essentials if interpreter else ())
    mounts = [part for mount in mounts for part in _masked(mount, mount.target.resolve(), secret, scratch)]
    _make_mount_points(mounts, scratch)

    places = {"HOME": HOME, "TMPDIR": TMP, "TRIAL_OUTPUT": OUTPUT}
    secret_inputs = covered(job.hidden_in_inputs)
    for name, path in job.inputs.items():
        real = path.resolve()
        places[name] = Path("/trial/inputs", name, "" if real.is_dir() else path.name)
        inside = [entry for entry in secret_inputs if real in entry.parents]
        mounts += _masked(Mount(_readable(real, scratch, inside), places[name]), real, inside, scratch)
    own = zip(scratch.writable, (WORKDIR, OUTPUT, HOME, TMP), strict=False)
    mounts += [Mount(source, target, writable=True) for source, target in own]
    mounts += [Mount(scratch.bin, BIN), Mount(scratch.tmp, Path("/var/tmp"), writable=True)]
    return View(sorted([*mounts, *_identity(scratch)], key=lambda mount: mount.target), places)


def _outermost(paths: Iterable[Path]) -> list[Path]:
    unique = set(paths)
    return sorted(path for path in unique if unique.isdisjoint(path.parents))


def _masked(mount: Mount, real: Path, secret: list[Path], scratch: Scratch) -> Iterator[Mount]:
    def blank(path: Path) -> Path:
        file = scratch.root / "unreadable"
        return (
            scratch.folder("empty")
            if path.is_dir()
            else file
            if file.exists()
            else scratch.file(file.name, "", 0)
        )

    if any(real.is_relative_to(path) for path in secret):
        yield Mount(blank(real), mount.target)
        return
    yield mount
    for path in secret:
        if path.is_relative_to(real):
            yield Mount(blank(path), mount.target / path.relative_to(real))


def _make_mount_points(mounts: list[Mount], scratch: Scratch) -> None:
    """Under /tmp they are on our disk, where an engine would make them as root."""
    for mount in mounts:
        for top in (TMP, Path("/var/tmp")):
            if top in mount.target.parents:
                point = scratch.tmp / mount.target.relative_to(top)
                point.parent.mkdir(parents=True, exist_ok=True)
                point.mkdir(exist_ok=True) if mount.source.is_dir() else point.touch()


def _identity(scratch: Scratch) -> list[Mount]:
    uid, gid = scratch.user.uid, scratch.user.gid
    files = {
        "passwd": f"trial:x:{uid}:{gid}::{HOME}:/bin/sh\nroot:x:0:0::{HOME}:/bin/sh\n",
        "group": f"trial:x:{gid}:\n",
        "hosts": f"127.0.0.1 localhost {HOSTNAME}\n",
    }
    return [Mount(scratch.file(name, text), Path("/etc", name)) for name, text in files.items()]


def _entries(top: Path, skipped: Iterable[Path]) -> Iterator[tuple[Path, os.stat_result]]:
    waiting, left_out = [top], set(skipped)
    for path in waiting:
        if path not in left_out:
            yield path, (status := path.lstat())
            if stat.S_ISDIR(status.st_mode):
                waiting += path.iterdir()


def _readable(source: Path, scratch: Scratch, skipped: Iterable[Path] = ()) -> Path:
    """Root's commands run as another user, so what only root may read is shown as a copy."""
    if scratch.user == harness_user():
        return source
    for path, status in islice(_entries(source, skipped), _ENTRIES_CHECKED):
        needed = 0o005 if stat.S_ISDIR(status.st_mode) else 0o004
        if status.st_mode & needed != needed:
            private = path
            break
    else:
        return source
    size = 0
    for _, status in _entries(source, ()):
        if (size := size + status.st_size) > _LARGEST_COPY:
            raise BadInput(
                f"{private} is private, root's sandboxes run as another user, and {source} is too large "
                f"to copy (over {format_size(_LARGEST_COPY)}); run `chmod -R o+rX {source}`"
            )
    copy = scratch.root / f"copy-{len(list(scratch.root.iterdir()))}"
    for path, status in _entries(source, ()):
        twin = copy / path.relative_to(source)
        if stat.S_ISLNK(status.st_mode):
            twin.symlink_to(path.readlink())
        elif stat.S_ISDIR(status.st_mode):
            twin.mkdir()
            twin.chmod(0o755)
        else:
            shutil.copyfile(path, twin) if stat.S_ISREG(status.st_mode) else twin.touch()
            twin.chmod(0o755 if status.st_mode & 0o100 else 0o644)
    return copy
