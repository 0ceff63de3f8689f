import subprocess
import sys

import duckdb
import pytest

from tests.support.tasks.toy import column, run_in_threads, setting, toy_task, wait_until
from trialforge import api, events
from trialforge.lineage.database.build import publishing
from trialforge.lineage.database.specialist_sql import query_unsealed
from trialforge.lineage.home import CampaignFolder, database_path
from trialforge.lineage.journal.ledger import open_ledger

RUN = events.RunStarted(seed=1, sandbox="process", slots=1)


def notes():
    return column("text", "notes", order="campaign, note")


def record(home, name, *texts):
    with publishing(CampaignFolder(home, name)) as ledger:
        ledger.record(*(events.Noted(text=text) for text in texts))


@pytest.mark.parametrize("read_only", [True, False])
def test_a_client_left_open_stalls_nothing(home, read_only):
    record(home, "one", "a")
    script = f"import duckdb, sys; c = duckdb.connect(sys.argv[1], read_only={read_only}); print(flush=True); input()"
    command = [sys.executable, "-c", script, database_path(home)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        client.stdout.readline()
        assert notes() == ["a"]
        record(home, "one", "b")
        with duckdb.connect(database_path(home), read_only=True) as fresh:
            assert fresh.execute("select text from notes").fetchall() == [("a",), ("b",)]
        client.communicate(b"\n")


def test_running_campaigns_show_side_by_side(home):
    with publishing(CampaignFolder(home, "one")) as one, publishing(CampaignFolder(home, "two")) as two:
        one.record(RUN, events.Noted(text="a"))
        two.record(RUN, events.Noted(text="b"))
        wait_until(lambda: notes() == ["a", "b"])
        assert column("state", "campaigns", order="campaign") == ["running", "running"]


def test_a_killed_run_shows_as_interrupted(home):
    with open_ledger(CampaignFolder(home, "one")) as ledger:
        ledger.record(RUN)
        assert column("state", "campaigns", order="campaign") == ["running"]
    assert column("state", "campaigns", order="campaign") == ["interrupted"]


@pytest.mark.parametrize(
    "harm", [lambda path: path.unlink(), lambda path: path.write_bytes(b"garbage" * 999)]
)
def test_a_lost_database_is_rebuilt(home, harm):
    record(home, "one", "a")
    harm(database_path(home))
    assert notes() == ["a"]


def test_a_broken_journal_does_not_hide_the_other_campaigns(home, caplog):
    record(home, "one", "a")
    record(home, "two", "b")
    journal = CampaignFolder(home, "one").journal
    journal.write_text(journal.read_text().replace('"a"', '"forged"'))
    assert notes() == ["b"]
    assert "leaves out the campaign one" in caplog.text


@pytest.mark.parametrize(
    "query",
    ["drop table trials", "select 1; select 2", "copy trials to 'x.csv'", "selec 1", "from nowhere", ""],
)
def test_only_one_select_is_a_query(query):
    with pytest.raises(api.BadInput):
        api.query(query)


def test_a_specialists_sql_sees_no_sealed_score_and_no_file(home, tmp_path):
    for split in ("dev", "test"):
        (tmp_path / split).mkdir()
    run_in_threads(
        toy_task(tmp_path, [setting(A=1)], stages={"score": {"data": {"dev": "dev", "test": "test"}}}),
        trials=1,
    )
    assert column("count(*)", "evaluations", "split = 'test'", order="1") == [4]

    folder = CampaignFolder(home, "toy")
    counts = "select count(*) n, max(metrics->>'sealed') seen, (select count(*) from certificates) c from evaluations"
    assert query_unsealed(folder, counts) == "n,seen,c\n2,0.0,0\n"
    for query in (
        f"from read_text('{folder.journal}')",
        "from lineage.certificates",
        "set enable_external_access=1",
    ):
        assert query_unsealed(folder, query).startswith("The query failed")
