import os
import subprocess
import sys

from trialforge.sandbox.host.usage import reserved_cores

OTHER_CAMPAIGN = """
import os
from trialforge.sandbox.host.usage import reserved_cores
os.sched_getaffinity = lambda _: {cores}
with reserved_cores(1) as cores:
    print(*cores)
"""


def test_two_campaigns_do_not_crowd_on_one_core(monkeypatch):
    cores = {10_000 + 2 * os.getpid(), 10_001 + 2 * os.getpid()}  # made up, so that no other job holds them
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: cores, raising=False)
    script = OTHER_CAMPAIGN.format(cores=cores)
    with reserved_cores(1) as ours:
        theirs = {int(subprocess.check_output([sys.executable, "-P", "-c", script])) for _ in range(3)}
    assert len(ours) == 1 and theirs == cores - ours
