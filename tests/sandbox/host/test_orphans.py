import subprocess
import sys

import pytest

from trialforge.sandbox.host.orphans import Owner

HARNESS = """
import os, subprocess, sys, tempfile
from trialforge.sandbox.host.orphans import MARK_VARIABLE, Owner
mark = Owner(sys.argv[1]).new_mark()
with tempfile.TemporaryDirectory(prefix=mark) as folder:
    command = subprocess.Popen(["cat"], env={MARK_VARIABLE: mark})
    print(flush=True)
    print(command.wait(), os.path.isdir(folder))
"""


def test_a_sweep_spares_a_live_harness_in_another_process_namespace(tmp_path):
    enclose = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*enclose, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot make a process namespace")
    words = [*enclose, sys.executable, "-c", HARNESS, str(tmp_path)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as harness:
        harness.stdout.readline()
        Owner(str(tmp_path)).sweep()
        assert harness.communicate()[0] == "0 True\n"
