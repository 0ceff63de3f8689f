"""Runs tests again in a network that has loopback alone, and in a process namespace whose end ends all they started.

Ray asks cloud metadata addresses whatever it is told, and Slurm asks DNS, so they start nowhere else.
"""

import os
import re
import shutil
import socket
import subprocess
import sys

import pytest

ENCLOSE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def is_enclosed():
    return [name for _, name in socket.if_nameindex()] == ["lo"] and "ENCLOSED_TESTS" in os.environ


def run_enclosed(*selection):
    if not shutil.which("ip") or subprocess.run([*ENCLOSE, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot make a network namespace with `unshare` and `ip`")
    # With 127.0.0.1 alone, getaddrinfo finds no address family that is configured.
    script = 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && "$@"'
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [*ENCLOSE, "sh", "-c", script, "-", sys.executable, "-m", "pytest", "-q", *selection],
        env=environment | {"ENCLOSED_TESTS": "1"},
        capture_output=True,
        text=True,
    )
    passed = done.returncode == 0 and re.search(r"^\d+ passed(?!.*skipped)", done.stdout, re.MULTILINE)
    assert passed, done.stdout + done.stderr
