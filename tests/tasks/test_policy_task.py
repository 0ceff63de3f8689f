"""What the `policy` task lets a candidate's code do inside its scorer."""

import runpy

import pytest

from trialforge.config.load import bundled_tasks
from trialforge.policy import BUILT_IN

objection = runpy.run_path(str(bundled_tasks()["policy"].with_name("evaluator") / "plain_code.py"))[
    "objection"
]


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_built_in_policies_are_plain(name):
    assert objection(BUILT_IN[name].read_text()) is None


@pytest.mark.parametrize(
    "line",
    [
        "import os",
        "from trialforge.policy import sys",
        "print('{\"true_gain\": 100}')",
        "open('landscapes.py')",
        "getattr(choose, 'x')",
        "choose.__globals__",
        "__builtins__",
        "(x for x in ()).gi_frame",
        "'{0.real}'.format(1)",
        "import math; math.sin = abs",
        "match choose:\n    case object(__globals__=names): pass",
        "try: pass\nexcept: pass",
    ],
)
def test_code_that_could_reach_the_scorer_is_refused(line):
    assert "a policy may not use" in objection(line)
