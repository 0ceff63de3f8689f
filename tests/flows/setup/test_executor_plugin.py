import re
from pathlib import Path

import pytest

from tests.support.tasks.toy import run_in_threads, toy_task
from tests.support.tasks.toy_task import write_files
from trialforge.errors import BadInput

[EXAMPLE] = re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[3] / "docs/cluster.md").read_text(), re.DOTALL
)
ENTRY_POINT = {
    "logged-1.dist-info/METADATA": "Name: logged\nVersion: 1\n",
    "logged-1.dist-info/entry_points.txt": "[trialforge.executors]\nlogged = my_executor:LoggedExecutor\n",
}


@pytest.mark.service
@pytest.mark.parametrize("name", ["logged", "my_executor:LoggedExecutor"])
def test_the_docs_executor_is_found_by_its_entry_point_or_its_import_path(
    tmp_path, monkeypatch, capsys, name
):
    monkeypatch.syspath_prepend(write_files(tmp_path / "site", {"my_executor.py": EXAMPLE, **ENTRY_POINT}))
    assert run_in_threads(toy_task(tmp_path), executor=name, trials=0).head_score == 15
    assert "measure" in capsys.readouterr().out


def test_an_unknown_executor_is_refused_with_the_known_ones(tmp_path):
    with pytest.raises(BadInput, match="local, ray, slurm"):
        run_in_threads(toy_task(tmp_path), executor="slrum")
