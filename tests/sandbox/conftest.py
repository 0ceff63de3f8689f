import threading
from dataclasses import replace

import pytest

from trialforge.sandbox.choose import open_sandbox
from trialforge.sandbox.promises import GAPS, PROMISES
from trialforge.sandbox.protocol import Caps, Job, Runtime

ROOMY = Caps(seconds=120, memory=2 * 10**9, cpus=2, processes=500, disk=10**9, output=10**8, shm=10**8)


@pytest.fixture(
    scope="session", params=[pytest.param("docker", marks=pytest.mark.service), "bubblewrap", "process"]
)
def name(request):
    if needed := {"docker": "docker_host", "bubblewrap": "bubblewrap"}.get(request.param):
        request.getfixturevalue(needed)
    return request.param


@pytest.fixture(scope="session")
def sandbox(name):
    return open_sandbox(name, Runtime(), owner="conformance", may_fall_back=False)[0]


@pytest.fixture
def promises(name):
    """Skips the test where the sandbox declares that it cannot do this."""

    def check(key):
        assert key in PROMISES
        if key in GAPS[name]:
            pytest.skip(f"{name} does not promise `{key}`: {GAPS[name][key]}")

    return check


@pytest.fixture
def make_job(tmp_path_factory):
    def make(command, *, script=None, caps=None, **fields):
        root = tmp_path_factory.mktemp("job")
        job = Job(command, root / "work", root / "out", replace(ROOMY, **caps or {}), **fields)
        job.workdir.mkdir()
        job.output.mkdir()
        if script:
            (job.workdir / "main.py").write_text(script)
        return job

    return make


@pytest.fixture
def run(sandbox, make_job):
    return lambda command, **options: sandbox.run(make_job(command, **options), threading.Event())
