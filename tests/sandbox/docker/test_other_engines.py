"""A real engine that describes itself as Docker Desktop or as a rootless one, and refuses what they refuse."""

import importlib.metadata
import sys
import sysconfig
import threading
from pathlib import Path

import docker
import pytest

from tests.support.services.stand_in_images import BASE, python_image, repack
from tests.support.tasks.toy import column, run_in_threads, setting, toy_task
from trialforge import api as trialforge
from trialforge.errors import BadInput
from trialforge.sandbox.choose import caveats_of, open_sandbox
from trialforge.sandbox.protocol import Runtime

pytestmark = pytest.mark.service


@pytest.fixture
def pretend(monkeypatch):
    def patch(refuses, **facts):
        info, create = docker.APIClient.info, docker.APIClient.create_container

        def checked(self, **settings):
            if reason := refuses(settings["host_config"]):
                raise docker.errors.APIError("refused", explanation=reason)
            return create(self, **settings)

        monkeypatch.setattr(docker.APIClient, "info", lambda self: info(self) | facts)
        monkeypatch.setattr(docker.APIClient, "create_container", checked)

    return patch


def mounts_of_python(host_config):
    closed = ("/usr", sys.prefix, sys.base_prefix)
    return (
        any(Path(mount["Source"]).is_relative_to(top) for mount in host_config["Mounts"] for top in closed)
        and "Mounts denied"
    )


def test_docker_desktop_runs_a_campaign_in_an_image_of_the_tasks_needs(api, pretend, tmp_path, caplog):
    (wheels := tmp_path / "wheels").mkdir()
    repack("pathspec", wheels)
    python_image(api, wheels)
    pretend(mounts_of_python, OperatingSystem="Docker Desktop")
    stages = {"run": {"command": "python needs.py && python train.py"}}
    hidden = str(Path(sysconfig.get_path("stdlib"), "colorsys.py"))
    task = toy_task(tmp_path / "task", [setting(A=1)], stages=stages, hide=[hidden])
    (task.parent / "recipe/needs.py").write_text(
        "import pathspec\nprint(pathspec.__version__)\ntry:\n    import colorsys\nexcept OSError:\n    print('hidden')"
    )
    summary = run_in_threads(task, sandbox="auto", trials=1, certify=False)
    version = importlib.metadata.version("pathspec")
    assert summary.head_score == 11, summary.reason
    assert set(column("log_tail", "evaluations")) == {f"{version}\nhidden\ntrained"}
    assert f"stages run in {BASE} with pathspec=={version}." in caplog.text

    plain = toy_task(tmp_path / "plain", [setting(A=1)], name="plain")
    assert run_in_threads(plain, sandbox="auto", image=BASE, trials=1, certify=False).head_score == 11
    assert trialforge.certify("plain").gain == 4  # the campaign remembers its image
    with pytest.raises(BadInput, match="changed: the image"):
        run_in_threads(plain, image="")


def test_an_engine_without_the_cpu_controller_runs_with_its_other_limits_and_says_so(
    image, pretend, make_job
):
    def cpus(host_config):
        assert host_config["Memory"] and host_config["PidsLimit"]
        return "NanoCpus" in host_config and "NanoCPUs can not be set"

    pretend(cpus, CpuCfsQuota=False, CgroupVersion="2", SecurityOptions=["name=rootless"])
    sandbox, [notice] = open_sandbox("docker", Runtime(image), owner="rootless", may_fall_back=False)
    assert "cannot hold a stage to its `cpus`. " in notice and "Delegate=cpu" in notice
    assert caveats_of(sandbox) == (notice,)
    assert sandbox.run(make_job("echo ran"), threading.Event()).stdout == "ran\n"
