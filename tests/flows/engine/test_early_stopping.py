import gzip

import pytest

from tests.support.curves import PATTERN, PROGRESS, curve_task
from tests.support.toy import column, run_in_threads, setting
from trialforge import api
from trialforge.lineage.database.specialist_sql import query_unsealed
from trialforge.lineage.home import existing_campaign, find_home

pytestmark = pytest.mark.service


@pytest.mark.parametrize("source", [{}, {"pattern": PATTERN}])
def test_hopeless_runs_are_ended_and_only_the_scorer_promotes(tmp_path, source):
    edits = [
        setting(A=9, HANG=600),
        setting(A='float("nan")', HANG=600),
        setting(A=6, CLAIMED=4),
        setting(A=9, STEPS=2000, HANG=1),
        setting(A=8, HANG=1) + "; echo 'A slow start [full run]'; exit",
        setting(A=2),
    ]
    task = curve_task(tmp_path, edits, progress=PROGRESS | source)
    assert run_in_threads(task, trials=6, slots=1).certificate.verdict == "improved"
    outcomes = column("coalesce(failure_label, status)")
    assert outcomes == ["baseline", "stopped_early", "diverged", "discard", "discard", "discard", "keep"]
    assert "loss by step: 1: 19, " in api.show("toy", 1)["feedback"]
    assert api.query("select stopped, audited from early_stopping") == [{"stopped": 1, "audited": 0}]

    steps = column("step", "curves", "trial = 4 and name = 'loss'", "step")
    assert 250 <= len(steps) <= 500 and (steps[0], steps[-1]) == (1, 2000)
    assert column("number", "parameters", "name = 'STEPS'") == [100, 100, 100, 100, 2000, 100, 100]
    folder = existing_campaign(find_home(), "toy")
    [log] = (folder.path / "logs").glob("4-search-*.log.gz")
    assert gzip.decompress(log.read_bytes()).count(b"\n") == 2000
    assert "certificate" in column("purpose", "curves")
    assert query_unsealed(folder, "select distinct purpose from curves") == "purpose\nsearch\n"
