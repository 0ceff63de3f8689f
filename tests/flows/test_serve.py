import socket

import pytest

from tests.support.tasks.toy import cli
from trialforge import api
from trialforge.lineage.export.repository import check_export_folder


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


def test_an_unusable_export_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(api.BadInput, match="Cannot write to the export folder"):
        check_export_folder(tmp_path / "file/out")
    check_export_folder(tmp_path / "new/out")
    assert not (tmp_path / "new").exists()
