"""A task's Dockerfile is built once, from a context that holds nothing hidden."""

import os
import threading

import docker
import pytest

from tests.support.histories import write
from trialforge.errors import BadInput
from trialforge.sandbox.choose import open_sandbox
from trialforge.sandbox.docker.build_context import build_context
from trialforge.sandbox.protocol import Runtime

FILES = {
    "requirements.txt": "first\n",
    "task.yaml": "goal: one",
    "lib/a.py": "",
    "lib/b.log": "",
    "lib/keep.log": "",
    "evaluator/score.py": "held out\n",
    "data/train": "",
    "data/answers": "held out\n",
}
HIDDEN = ("evaluator", "data/answers")
LIB = {"lib/a.py", "lib/b.log", "lib/keep.log"}
ALL = {"Dockerfile", "requirements.txt", "task.yaml", "data/train", "shortcut", *LIB}


@pytest.fixture
def task(tmp_path):
    folder = write(tmp_path / "task", FILES)
    (folder / "shortcut").symlink_to("evaluator")
    return folder


@pytest.fixture
def build(task, image, api):
    def build(steps):
        write(task, {"Dockerfile": f"FROM {image}\n{steps}\n"})
        runtime = Runtime(dockerfile=task / "Dockerfile", hidden=tuple(task / name for name in HIDDEN))
        sandbox = open_sandbox("auto", runtime, owner="dockerfile tests", may_fall_back=True)[0]
        built.append(sandbox.image)
        return sandbox

    built = []
    yield build
    for identity in set(built):
        api.remove_image(identity, force=True)


@pytest.mark.parametrize(
    ("steps", "ignore", "files"),
    [
        ("RUN true\n# COPY lib /lib", "", set()),
        (
            "copy --chown=1 requirements.txt \\\n  # a note\n  lib/*.py /to/",
            "",
            {"requirements.txt", "lib/a.py"},
        ),
        ('ADD ["./lib/", "/to"]', "", LIB),
        ("COPY --from=other lib /to", "", set()),
        ("COPY lib /to", "# logs\n**/*.log\n!lib/keep.log", LIB - {"lib/b.log"}),
        ("COPY . /to", "lib\n\n", ALL - LIB),
        ("COPY data evaluator/score.py /to/", "!data/answers", {"data/train"}),
        ("COPY shortcut/score.py /to", "", ALL),
        ("COPY $NAME /to", "", ALL),
        ("COPY ../task/evaluator /to", "", ALL),
    ],
)
def test_the_context_is_what_is_copied_without_what_is_hidden_or_ignored(task, steps, ignore, files):
    write(task, {"Dockerfile": f"FROM base\n{steps}\n", ".dockerignore": ignore})
    entries = build_context(task / "Dockerfile", [task / name for name in HIDDEN]).entries
    assert {str(path.relative_to(task)) for path in entries if path.is_symlink() or path.is_file()} == files


def test_a_folder_is_no_dockerfile(task):
    with pytest.raises(BadInput, match="`dockerfile` must name a file"):
        build_context(task / "lib", ())


@pytest.mark.parametrize("choice", ["bubblewrap", "process"])
def test_only_docker_builds(task, choice):
    with pytest.raises(BadInput, match=r"`dockerfile` needs Docker.*remove `dockerfile`"):
        open_sandbox(choice, Runtime(dockerfile=task / "Dockerfile"), owner="tests", may_fall_back=True)


@pytest.mark.service
def test_it_is_built_once_and_again_when_what_it_copies_changes(task, build, make_job, monkeypatch):
    def pinned(sandbox):
        return sandbox.run(make_job("read line </pins; echo $line"), threading.Event()).stdout

    (task / "requirements.txt").chmod(0o600)
    first = build(steps := "COPY requirements.txt /pins")
    assert pinned(first) == "first\n"
    write(task, {"task.yaml": "goal: two"})
    os.utime(task / "requirements.txt", (1, 1))
    with monkeypatch.context() as patch:
        patch.delattr(docker.api.build.BuildApiMixin, "build")
        assert build(steps).image == first.image
    write(task, {"requirements.txt": "second\n"})
    assert pinned(build(steps)) == "second\n"


@pytest.mark.service
def test_copying_everything_copies_nothing_hidden(build, make_job):
    job = make_job("cd /all; echo * data/* shortcut/* .[a-z]*")
    listed = "Dockerfile data lib requirements.txt shortcut task.yaml data/train shortcut/* .[a-z]*\n"
    assert build("COPY . /all").run(job, threading.Event()).stdout == listed


@pytest.mark.service
@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ("RUN echo no such $((40 + 2)) >&2; exit 3", r"no such 42\n.*non-zero code: 3"),
        (
            "COPY evaluator /evaluator",
            r"hidden from candidates, so the build did not see \S+/task/evaluator\.",
        ),
        ("RUM true", "unknown instruction: RUM"),
    ],
)
def test_a_failed_build_is_bad_input_that_shows_why(build, steps, said):
    with pytest.raises(BadInput, match=rf"(?s)task/Dockerfile does not build.*{said}"):
        build(steps)
