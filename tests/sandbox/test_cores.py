import os
import subprocess
import sys

import pytest

from trialforge.sandbox.usage import reserved_cores


@pytest.mark.skipif(len(getattr(os, "sched_getaffinity", lambda _: ())(0)) < 2, reason="it needs two cores")
def test_two_campaigns_do_not_crowd_on_one_core():
    script = "from trialforge.sandbox.usage import *\nwith reserved_cores(1) as cores: print(*cores)"
    with reserved_cores(1) as ours:
        theirs = {int(subprocess.check_output([sys.executable, "-P", "-c", script])) for _ in range(3)}
    assert len(ours) == 1 and not ours & theirs
