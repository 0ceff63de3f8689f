"""A pytest plugin with the fixture `prefect_server`: a real Prefect server and its UI, on loopback."""

import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress

import pytest

PREFECT = [sys.executable, "-P", "-m", "prefect"]
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
STARTUP_SECONDS = 280


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/health", timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def in_background(command, log, env):
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            env=os.environ | env,
            cwd=log.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def prefect_settings(tmp_path_factory):
    """Starts the server, and gives the variables that lead to it."""
    folder, port = tmp_path_factory.mktemp("prefect"), free_port()
    url = f"http://127.0.0.1:{port}/api"
    settings = NO_TELEMETRY | {"PREFECT_API_URL": url, "PREFECT_HOME": str(folder), "no_proxy": "127.0.0.1"}
    own = {
        "PREFECT_SERVER_UI_API_URL": url,
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "5",
    }
    command = [*PREFECT, "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    with in_background(command, folder / "server.log", settings | own) as server:
        deadline = time.monotonic() + STARTUP_SECONDS
        while not answers(url):
            assert server.poll() is None and time.monotonic() < deadline, (folder / "server.log").read_text()
            time.sleep(0.2)
        yield settings


@pytest.fixture
def prefect_server(prefect_settings, monkeypatch):
    """The API's address. The test's own process and its children both use it."""
    for name, value in prefect_settings.items():
        monkeypatch.setenv(name, value)
    # Prefect reads the environment once, when it is imported.
    from prefect.settings import PREFECT_API_URL, PREFECT_HOME, temporary_settings

    url = prefect_settings["PREFECT_API_URL"]
    with temporary_settings({PREFECT_API_URL: url, PREFECT_HOME: prefect_settings["PREFECT_HOME"]}):
        yield url
