"""Builds a task's Dockerfile, once for each content."""

import hashlib
import io
import logging
import os
import re
import tarfile
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from docker import APIClient
from docker.errors import APIError, ImageNotFound

from trialforge.errors import BadInput
from trialforge.sandbox.docker.build_context import BuildContext, build_context, unreadable
from trialforge.text import printable, tail

log = logging.getLogger(__name__)
REPOSITORY = "trialforge-task"
_NAME_INSIDE = ".trialforge.Dockerfile"
_LOG_CHARACTERS = 2000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def built_image(api: APIClient, dockerfile: Path, hidden: Iterable[Path], called: str | None = None) -> str:
    """The image's name, whose tag is a digest of the Dockerfile and its context."""
    context = build_context(dockerfile, hidden)
    with tempfile.TemporaryFile() as archive:
        try:
            _pack(dockerfile, context, archive)
        except OSError as error:
            if error.filename is None:  # the temporary folder is at fault, not the task
                raise
            raise unreadable(dockerfile, error) from error
        archive.seek(0)
        name = f"{REPOSITORY}:{hashlib.file_digest(archive, 'sha256').hexdigest()[:32]}"
        with suppress(ImageNotFound):
            api.inspect_image(name)  # type: ignore[no-untyped-call]
            return name
        log.info("Building %s. Later runs reuse the image.", called or dockerfile)
        archive.seek(0)
        if (said := _failure(api, archive, name)) is None:
            return name
    withheld = ", ".join(map(str, context.withheld[:5]))
    note = f"\nNo image may hold what is hidden from candidates, so the build did not see {withheld}."
    raise BadInput(
        f"{called or dockerfile} does not build; correct it, or build it yourself and name the `image`. "
        f"The build's log ends:\n{said}{note if withheld else ''}"
    )


def _failure(api: APIClient, archive: IO[bytes], name: str) -> str | None:
    """Build, and give the end of the log if that fails."""
    said, failed = "", False
    try:
        for step in api.build(
            fileobj=archive, custom_context=True, dockerfile=_NAME_INSIDE, tag=name, forcerm=True, decode=True
        ):
            said = (said + step.get("stream", "") + step.get("error", ""))[-4 * _LOG_CHARACTERS :]
            failed |= "error" in step
    except APIError as error:
        said, failed = said + str(error.explanation), True
    return tail(printable(_COLOUR.sub("", said)).strip(), _LOG_CHARACTERS) if failed else None


def _pack(dockerfile: Path, context: BuildContext, archive: IO[bytes]) -> None:
    """Without times, owners or private modes: the same content packs the same, and a stage's user can read it."""
    own = {
        _NAME_INSIDE: dockerfile.read_bytes(),
        ".dockerignore": f".dockerignore\n{_NAME_INSIDE}\n".encode(),
    }
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in own.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
        for path in context.entries:
            entry = tarfile.TarInfo(str(path.relative_to(context.folder)))
            if path.is_symlink():
                entry.type, entry.linkname = tarfile.SYMTYPE, str(path.readlink())
                tar.addfile(entry)
            elif path.is_dir():
                entry.type, entry.mode = tarfile.DIRTYPE, 0o755
                tar.addfile(entry)
            else:
                with path.open("rb") as file:
                    status = os.fstat(file.fileno())
                    entry.size, entry.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
                    tar.addfile(entry, file)
