"""Prefect's temporary server, as a child that starts in the background and never outlives its parent.

Prefect's own launcher blocks while it starts, takes the terminal's Ctrl-C before the flow has ended, and is
left running by a SIGKILL. This one runs the same app, and ends when its standard input closes.
"""

import math
import os
import secrets
import select
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from trialforge.errors import HarnessFault
from trialforge.lineage.locks import holding
from trialforge.text import printable, tail

STARTUP_SECONDS = 300


class TemporaryServer:
    def __init__(self) -> None:
        # Any program on the machine can reach loopback, a `command` specialist too.
        self.auth_string = f"trialforge:{secrets.token_hex(16)}"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._deadline = time.monotonic() + STARTUP_SECONDS
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
                pass_fds=[listener.fileno()],
                env=os.environ
                | {"PREFECT_SERVER_API_AUTH_STRING": self.auth_string, "PREFECT_UI_ENABLED": "0"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                start_new_session=True,
            )
        self._ready = False

    def is_ready(self, wait: float) -> bool:
        assert self._process.stdout is not None
        if not self._ready and select.select([self._process.stdout], [], [], wait)[0]:
            self._ready = bool(self._process.stdout.readline())
            self._deadline = math.inf if self._ready else 0
        if time.monotonic() > self._deadline:
            self._log.seek(0)
            said = tail(printable(self._log.read().decode(errors="replace")), 600)
            raise HarnessFault(
                "Prefect's temporary server did not start. Set PREFECT_API_URL to a server of your own, or "
                f"PREFECT_HOME to an empty folder. It said:\n{said}"
            )
        return self._ready

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=3)
        if self._ready:  # one that still migrates its database ends by itself, when that is safe
            self._process.kill()
            self._process.wait()
        self._log.close()


def _serve(descriptor: int) -> None:
    os.nice(5)  # evaluations come first
    announcements = os.dup(1)
    os.dup2(2, 1)
    migrating = threading.Lock()
    running: list[uvicorn.Server] = []

    def end_with_parent() -> None:
        os.read(0, 1)
        with migrating:
            if running:
                running[0].should_exit = True
                time.sleep(2)
            os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()

    import uvicorn
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            # Two campaigns that start at once share Prefect's database, and must not both migrate it.
            with holding(Path(get_current_settings().home, "trialforge-start.lock"), math.inf), migrating:
                await super().startup(sockets)
                running.append(self)
            if self.started:
                os.write(announcements, b"ready\n")

    config = uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error", lifespan="on")
    Server(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
