"""What Docker Compose itself makes of infra/compose.yaml. No engine is needed."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from docker.utils.build import PatternMatcher

ROOT = Path(__file__).parents[2]
REQUIRED = {
    "TRIALFORGE_FOLDER": "/srv/team",
    "PREFECT_PASSWORD": "first-secret",
    "POSTGRES_PASSWORD": "second-secret",
    "S3_SECRET": "third-secret",
}


def config(variables):
    """As a user runs it who has copied .env.example and filled these in."""
    if not shutil.which("docker-compose"):
        pytest.skip(
            "docker-compose is not on the PATH: micromamba create -p DIR -c conda-forge docker-compose"
        )
    return subprocess.run(
        ["docker-compose", "--env-file", ".env.example", "config", "--format", "json"],
        cwd=ROOT / "infra",
        env={"PATH": os.environ["PATH"], "HOME": "/nonexistent", **variables},
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.fixture(scope="module")
def services():
    done = config(REQUIRED)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("missing", REQUIRED)
def test_it_refuses_to_start_without_a_password_or_the_folder(missing):
    done = config({name: value for name, value in REQUIRED.items() if name != missing})
    assert done.returncode
    assert re.search(rf"{missing} .* in infra/\.env", done.stderr)


def test_every_password_is_one_that_the_user_chose(services):
    passwords = {
        (service, name): value.removeprefix("team:")
        for service, settings in services.items()
        for name, value in settings["environment"].items()
        if re.search("PASSWORD|SECRET|AUTH", name)
    }
    assert passwords == {
        ("prefect", "PREFECT_SERVER_API_AUTH_STRING"): "first-secret",
        ("worker", "PREFECT_API_AUTH_STRING"): "first-secret",
        ("postgres", "POSTGRES_PASSWORD"): "second-secret",
        ("prefect", "PREFECT_SERVER_DATABASE_PASSWORD"): "second-secret",
        ("s3", "AWS_SECRET_ACCESS_KEY"): "third-secret",
        ("worker", "AWS_SECRET_ACCESS_KEY"): "third-secret",
    }


def test_no_port_is_open_beyond_loopback(services):
    ports = [(name, port.get("host_ip")) for name, it in services.items() for port in it.get("ports", ())]
    assert sorted(ports) == [("prefect", "127.0.0.1"), ("s3", "127.0.0.1")]
    assert not any("network_mode" in settings for settings in services.values())


def test_what_the_worker_asks_the_engine_to_mount_has_the_same_path_on_the_machine(services):
    worker = services["worker"]
    same = [volume["target"] for volume in worker["volumes"] if volume["source"] == volume["target"]]
    for name in ("TRIALFORGE_HOME", "TMPDIR"):
        assert any(Path(worker["environment"][name]).is_relative_to(folder) for folder in same)


def test_the_workers_image_gets_every_package_and_no_password():
    ignored = PatternMatcher((ROOT / ".dockerignore").read_text().splitlines()[1:])
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    assert not [folder for folder in folders.values() if ignored.matches(f"{folder}/__init__.py")]
    assert ignored.matches("infra/.env")
