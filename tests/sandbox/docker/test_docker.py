"""What only Docker has: images, and an engine that can go away."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import docker
import pytest

from tests.support.processes import eventually, running, unique_sleep
from tests.support.services.sandboxes import own_engine
from trialforge.errors import BadInput, HarnessFault
from trialforge.sandbox.choose import open_sandbox
from trialforge.sandbox.docker import container
from trialforge.sandbox.protocol import Runtime

pytestmark = pytest.mark.service


def open_docker(**runtime):
    return open_sandbox("docker", Runtime(**runtime), owner="docker tests", may_fall_back=False)[0]


def test_an_image_brings_its_own_system_and_is_recorded_by_id(api, image, make_job):
    sandbox = open_docker(image=image)
    job = make_job("python -c 'echo $FROM_IMAGE'; test -e /usr/bin/env || echo alone")
    assert sandbox.run(job, threading.Event()).stdout == "yes\nalone\n"
    assert sandbox.image == api.inspect_image(image)["Id"]


def test_gpus_in_an_image_are_device_requests(image, make_job, monkeypatch):
    sandbox, asked = open_docker(image=image), []

    def refuse(self, **settings):
        asked.extend(settings["host_config"]["DeviceRequests"])
        raise docker.errors.APIError("", explanation="could not select device driver")

    monkeypatch.setattr(docker.APIClient, "create_container", refuse)
    with pytest.raises(HarnessFault, match="NVIDIA Container Toolkit"):
        sandbox.run(make_job("true", gpus=("2", "3")), threading.Event())
    assert [(request["DeviceIDs"], request["Capabilities"]) for request in asked] == [(["2", "3"], [["gpu"]])]


def test_an_image_that_cannot_be_pulled_names_the_cure(docker_host):
    with socket.socket() as registry:
        registry.bind(("127.0.0.1", 0))  # ours, and refusing
        with pytest.raises(BadInput, match=r"cannot be pulled.*check --image or `image`"):
            open_docker(image=f"127.0.0.1:{registry.getsockname()[1]}/missing:1")


def test_caps_hold_where_the_engines_cgroups_are_out_of_sight(docker_host, make_job, monkeypatch):
    monkeypatch.setattr(container, "_cgroups", lambda pid, identity: {})
    job = make_job("for i in $(seq 30); do sleep 60 & done; wait", caps={"processes": 8})
    assert open_docker().run(job, threading.Event()).ending == "processes"


def test_a_container_has_no_network_and_one_stopped_from_outside_is_no_result(api, make_job):
    sleep = unique_sleep()
    with ThreadPoolExecutor() as pool:
        future = pool.submit(open_docker().run, make_job(sleep), threading.Event())
        eventually(lambda: running(sleep))
        [ours] = [found for found in api.containers() if sleep in found["Command"]]
        api.kill(ours["Id"])
        with pytest.raises(HarnessFault, match="stopped from outside"):
            future.result(60)
    assert ours["HostConfig"]["NetworkMode"] == "none"
    assert not api.containers(all=True, filters={"id": ours["Id"]})


def test_an_engine_that_restarts_blames_no_command_and_serves_the_next(make_job, monkeypatch):
    sleep = unique_sleep()
    with own_engine() as engine, ThreadPoolExecutor() as pool:
        monkeypatch.setenv("DOCKER_HOST", engine.address)
        sandbox = open_docker()
        job = make_job(sleep)
        future = pool.submit(sandbox.run, job, threading.Event())
        eventually(lambda: running(sleep))
        engine.stop()
        with pytest.raises(HarnessFault):
            future.result(90)
        assert not running(sleep)
        with pytest.raises(HarnessFault, match="Docker engine"):
            sandbox.run(make_job("true"), threading.Event())
        engine.start()
        assert sandbox.run(make_job("true"), threading.Event()).succeeded
    assert not Path(engine.folder).exists()
