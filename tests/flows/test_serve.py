import re
import signal
import socket

import httpx
import psutil
import pytest

from tests.support.prefect_api import Api, soon
from tests.support.prefect_server import in_background
from tests.support.toy import TRIALFORGE, cli, toy_task
from trialforge import api
from trialforge.lineage.home import CampaignFolder
from trialforge.lineage.locks import is_held


def test_beyond_loopback_is_refused_without_a_password(home, monkeypatch):
    from trialforge.flows.serve import PASSWORD, serve

    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it would have listened"))
    for password in ("", "user:"):
        monkeypatch.setenv(PASSWORD, password)
        with pytest.raises(api.BadInput, match=f"Set {PASSWORD}"):
            serve(home, "0.0.0.0", 0, None, None, {}, print)


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} of 127.0.0.1: it is in use" in cli("serve", "--port", port, status=2).stderr


def test_a_schedule_needs_a_task():
    assert "add --task" in cli("serve", "--port", 0, "--cron", "0 1 * * *", status=2).stderr


@pytest.mark.service
@pytest.mark.timeout(600)
def test_serve_registers_runs_cancels_and_ends_with_its_campaigns(home, tmp_path):
    toy_task(tmp_path / "quick")
    slow = str(toy_task(tmp_path / "slow", sleep=900, stages={"run": {"timeout": 1000}}))
    # The schedule must not fire during the test.
    options = [
        "--port",
        "0",
        "--task",
        "quick",
        "--cron",
        "0 0 29 2 *",
        "--trials",
        "1",
        "--sandbox",
        "process",
    ]
    log, password = tmp_path / "log", {"PREFECT_SERVER_API_AUTH_STRING": "me:long-enough"}
    with in_background([*TRIALFORGE, "serve", *options], log, password) as process:
        soon(lambda: "UI is at" in log.read_text() or process.poll() is not None)
        address = re.search(r"UI is at (\S+)", log.read_text())[1]
        assert httpx.get(f"{address}/v2/", trust_env=False, timeout=60).status_code == 200
        assert httpx.post(f"{address}/api/flows/filter", trust_env=False, timeout=60).status_code == 401
        server = Api(f"{address}/api", auth=("me", "long-enough"))
        assert server.deployment("campaign/nightly")["schedules"][0]["active"]
        assert (home / "prefect/prefect.db").exists()

        nightly = server.start("campaign/nightly")
        runs = {name: server.start("campaign/manual", task=slow, campaign=name) for name in ("one", "two")}
        assert server.wait_for(nightly)["type"] == "COMPLETED"
        assert api.status("toy").proposals == 1
        for name, run in runs.items():
            soon(lambda run=run: "Measuring the baseline" in server.logs(run))
            assert is_held(CampaignFolder(home, name).lock)

        server.cancel(runs["one"])
        assert server.wait_for(runs["one"])["type"] == "CANCELLED"
        assert (api.status("one").state, api.status("two").state) == ("stopped", "running")

        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGTERM)
        assert process.wait(120) == 0
    assert api.status("two").state == "stopped"
    assert not [child for child in children if child.is_running() and child.status() != "zombie"]
    assert "Traceback" not in log.read_text()
