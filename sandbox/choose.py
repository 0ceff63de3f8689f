"""Picks a sandbox, and proves that it works before a campaign leans on it."""

import tempfile
import threading
from pathlib import Path

from trialforge.config.run_options import SandboxChoice
from trialforge.errors import BadInput, HarnessFault
from trialforge.plugins import load_plugin
from trialforge.sandbox.bubblewrap import BubblewrapSandbox, bubblewrap_problem
from trialforge.sandbox.host.interpreter import find_interpreter
from trialforge.sandbox.host.orphans import Owner
from trialforge.sandbox.process import ProcessSandbox
from trialforge.sandbox.protocol import Caps, Job, Runtime, Sandbox, SandboxName
from trialforge.text import one_line

UNCONFINED = "Stages run as plain processes: a candidate can reach the network and all of your files."
_PROBE_CAPS = Caps(seconds=120, memory=10**9, cpus=64, processes=256, disk=10**8, output=10**6, shm=10**6)


def open_sandbox(
    choice: SandboxChoice, runtime: Runtime, *, owner: str, may_fall_back: bool
) -> tuple[Sandbox, list[str]]:
    """The sandbox, and notices for the user. What dead runs of `owner` left behind is swept first."""
    if (key := runtime.image_key) and choice in ("bubblewrap", "process"):
        raise BadInput(
            f"the task's `{key}` needs Docker, not --sandbox {choice}; use Docker, or remove `{key}`"
        )
    ours = Owner(owner)
    ours.sweep()
    if choice != "auto" or runtime.image_key:
        sandbox = _open("docker" if choice == "auto" else choice, runtime, ours)
        return sandbox, [UNCONFINED] if choice == "process" else []
    problems: list[str] = []
    for name in ("docker", "bubblewrap"):
        try:
            return _open(name, runtime, ours), [f"Using {name}: {problem}." for problem in problems]
        except HarnessFault as fault:
            problems.append(str(fault))
    causes = "".join(f"\n  {problem}" for problem in problems)
    if not may_fall_back:
        raise HarnessFault(
            f"no sandbox can confine model-written code here:{causes}\n"
            "Mend one of these, or accept the risk with --sandbox process."
        )
    return _open("process", runtime, ours), [f"{problem}." for problem in problems] + [UNCONFINED]


def _open(name: SandboxName, runtime: Runtime, owner: Owner) -> Sandbox:
    sandbox: Sandbox
    if name == "process":
        return ProcessSandbox(find_interpreter(runtime.python), owner)
    if name == "docker":
        from trialforge.sandbox.docker.sandbox import DockerSandbox

        sandbox = DockerSandbox(runtime, owner)
    elif name != "bubblewrap":
        sandbox = load_plugin("sandboxes", name, {})(runtime, owner)
        sandbox.name = name  # the journal keeps it, and a replay opens the sandbox by it
    elif problem := bubblewrap_problem():
        raise HarnessFault(problem)
    else:
        sandbox = BubblewrapSandbox(find_interpreter(runtime.python), runtime.hidden, owner)
    if problem := _probe(sandbox, ":" if runtime.image_key else "python -c ''", owner):
        if runtime.image_key:
            cure = "the image needs /bin/sh, and the engine must be on this machine"
            raise HarnessFault(f"Docker cannot run {runtime.image or runtime.dockerfile} ({problem}); {cure}")
        cure = "make it readable to all users, or set `image` in the task file"
        raise HarnessFault(f"{name} cannot run {sandbox.image} ({problem}); {cure}")
    return sandbox


def _probe(sandbox: Sandbox, command: str, owner: Owner) -> str | None:
    with tempfile.TemporaryDirectory(prefix=owner.new_mark()) as root:
        job = Job(f'{command} && : >"$TRIAL_OUTPUT/ran"', Path(root, "work"), Path(root, "out"), _PROBE_CAPS)
        job.workdir.mkdir()
        job.output.mkdir()
        try:
            outcome = sandbox.run(job, threading.Event())
        except HarnessFault as fault:
            return str(fault)
        if (job.output / "ran").exists():
            return None
        return one_line(outcome.stderr, 300) or "its output did not arrive"
