"""Looks for the scorer's answers, by content, in all that a candidate is given."""

import hashlib
import os
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path

from trialforge.config.load import TaskFile
from trialforge.config.task import ScoreStage, Stage
from trialforge.evaluators.data.digests import NOT_CONTENT, Digests
from trialforge.evaluators.data.held_out import held_out_paths

MOST_FILES = 200_000
"""Of each folder that is searched."""
_MOST_NAMED = 5
_CODE = (".py", ".sh", ".md")


def exposed_answers(taskfile: TaskFile, recipe: Mapping[str, bytes], digests: Digests) -> list[str]:
    """A warning for each copy. `recipe` holds the files that trials get."""
    task, held_out = taskfile.task, set(held_out_paths(taskfile))
    score = task.stages.score
    answers = [file for data in _data(score) for file in _files(data, ())]
    answers += [file for file in _files(score.files, ()) if file.suffix not in _CODE] if score.files else []
    by_size: dict[int, list[Path]] = {}
    for file in answers:
        if size := file.stat().st_size:
            by_size.setdefault(size, []).append(file)
    if not by_size:
        return []
    by_digest: dict[str, Path] = {}

    def original(size: int, digest: str) -> Path | None:
        by_digest.update({digests.of(file): file for file in by_size[size]})
        by_size[size] = []
        return by_digest.get(digest)

    copies = [
        (original(len(content), hashlib.sha256(content).hexdigest()), f"{path} in the recipe")
        for path, content in recipe.items()
        if len(content) in by_size
    ]
    # A stage's data is shown even where it is itself held out. A mount is not.
    places = {
        data: (f"the {name} stage's data", held_out - {data.resolve()})
        for name, stage in task.stages.named().items()
        if name != "score"
        for data in _data(stage)
    }
    shown = [mount for mount in task.mounts if held_out.isdisjoint(mount.resolve().parents)]
    places |= {mount: ("`mounts`", held_out) for mount in shown if mount not in places}
    unsearched = []
    for place, (name, masked) in places.items():
        files = list(_files(place, masked))
        unsearched += [place] if len(files) == MOST_FILES else []
        for file in files:
            if (size := file.stat().st_size) in by_size:
                copies.append((original(size, digests.of(file)), f"{file} in {name}"))

    found = [f"The scorer's {answer} has the same content as {where}." for answer, where in copies if answer]
    more = [f"So have {len(found) - _MOST_NAMED} more files."] if len(found) > _MOST_NAMED else []
    cure = "If these are answers, a candidate can read them: remove the copies, or name them under `hide`."
    return [
        *([" ".join([*found[:_MOST_NAMED], *more, cure])] if found else []),
        *(f"Only {MOST_FILES:,} files of {place} were searched for answers." for place in unsearched),
    ]


def _data(stage: Stage | ScoreStage) -> list[Path]:
    return [path for path in dict.fromkeys([stage.data_for("dev"), stage.data_for("test")]) if path]


def _files(top: Path, masked: Collection[Path]) -> Iterator[Path]:
    def walk(path: Path) -> Iterator[Path]:
        if path.name in NOT_CONTENT or not os.access(path, os.R_OK) or path.resolve() in masked:
            return
        if path.is_file():
            yield path
        elif path.is_dir() and (path == top or not path.is_symlink()):
            for inside in sorted(path.iterdir()):
                yield from walk(inside)

    return islice(walk(top), MOST_FILES)
