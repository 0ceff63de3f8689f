import os
import pty
import subprocess

import pytest

from tests.support.tasks.curves import curve_task
from tests.support.tasks.toy import TRIALFORGE, setting
from trialforge import api

pytestmark = pytest.mark.service


def test_a_terminal_shows_a_running_curve_above_the_trials_and_the_head(tmp_path):
    task = curve_task(tmp_path, [setting(A=2, HANG=600)])
    command = [*TRIALFORGE, "run", task, "--trials", "1", "--slots", "1", "--sandbox", "process"]
    screen, terminal = pty.openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal, env=variables) as run,
        os.fdopen(screen, encoding="utf-8") as lines,
    ):
        os.close(terminal)
        try:
            curve = next(line for line in lines if "loss 2.1 at step 100" in line)
            trials, head = next(lines), next(lines)
        finally:
            api.stop("toy")
        with pytest.raises(OSError):  # how a terminal ends
            lines.read()
    assert "trial 1  █" in curve and "▁ loss" in curve
    assert "1 of 1 proposed, 0 kept so far" in trials
    assert "trial 0, loss 5 (baseline 5; not certified)" in head
    assert run.returncode == 0
