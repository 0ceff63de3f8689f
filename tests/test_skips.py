import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest

@pytest.fixture
def engine():
    pytest.skip("dockerd does not start here")

def test_docker(engine): ...

@pytest.mark.skipif(True, reason="there is no GPU")
def test_gpu(): ...
"""


@pytest.mark.service
@pytest.mark.parametrize(("ci", "outcome"), [("true", "1 skipped, 1 error"), ("", "2 skipped")])
def test_a_service_that_cannot_start_fails_in_ci_alone(tmp_path, ci, outcome):
    (tmp_path / "test_it.py").write_text(TESTS)
    env = {"CI": ci, "PYTHONPATH": str(Path(__file__).parents[1]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.support.skips"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1].startswith(outcome)
