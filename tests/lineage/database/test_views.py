import re
from typing import get_args

import pytest

from tests.support.known_campaign import PRICE_OF_A_CALL, known_campaign
from tests.support.lineage_page import PAGE, current_page
from tests.support.tasks.toy import run_in_threads, setting, toy_task
from trialforge import api
from trialforge.records import FailureLabel, Status

known = pytest.fixture(known_campaign)
COOKBOOK = dict(
    re.findall(r"^## (.*?)\n.*?```sql\n(.*?)```", PAGE.with_name("cookbook.md").read_text(), re.S | re.M)
)


def rows(query):
    return [tuple(row.values()) for row in api.query(query)]


def test_the_page_of_the_lineage_is_current():
    page = PAGE.read_text()
    assert page == current_page(), "run: python -m tests.support.lineage_page"
    assert all(f"| `{name}` |" in page for name in (*get_args(Status), *get_args(FailureLabel)))


def test_every_table_view_and_column_has_a_comment_in_the_file(known):
    ours = "database_name = 'lineage' and schema_name = 'main'"
    for catalog in ("duckdb_columns()", "duckdb_tables()", "duckdb_views()"):
        comments = rows(f"select comment from {catalog} where {ours}")
        assert comments
        assert all(comment for (comment,) in comments)


def test_no_view_calls_the_function_that_older_clients_lack(known):
    views = rows("select sql from duckdb_views() where database_name = 'lineage' and not internal")
    assert views
    assert not [sql for (sql,) in views if re.search(r'\bif"?\(', sql, re.IGNORECASE)]


def test_the_views_tell_what_happened(known):
    assert rows("select trial, kind, parent, status, score, gain from trials order by trial") == [
        (0, "baseline", None, "baseline", 15, None),
        (1, "proposal", 0, "keep", 12, 3),
        (2, "proposal", 1, "discard", 16, -4),
        (3, "proposal", 1, "failed", None, None),
        (4, "proposal", 1, "keep", 11, 1),
        (5, "ablation", 4, "discard", 12, -1),
        (6, "ablation", 4, "discard", 14, -3),
    ]
    assert rows("select ancestor, depth from ancestry where trial = 4 order by depth") == [
        (4, 0),
        (1, 1),
        (0, 2),
    ]
    assert rows("select rank, trial, is_head from leaderboard order by rank, trial limit 4") == [
        *((1, 4, True), (2, 1, False), (2, 5, False), (4, 6, False))
    ]
    assert rows("select * exclude (campaign) from specialists order by specialist") == [
        *(("optimizer", 3, 1, 1, 1, 3), ("user", 1, 1, 0, 0, 1))
    ]
    assert rows("select failure_label, trials, latest_trial from failures") == [("crash", 1, 3)]
    assert rows("select evaluations, model_calls, tokens, cost_usd from costs where trial = 2") == [
        (1, 2, 240, pytest.approx(2 * PRICE_OF_A_CALL))
    ]
    assert rows("select head, gain, verdict from certificates") == [(4, 4, "improved")]
    assert rows("select keep, earned from ablations order by keep") == [(1, 3), (4, 1)]


def test_a_merged_winner_counts_once_and_a_faithful_proxy_correlates_fully(tmp_path):
    task = toy_task(
        tmp_path, [setting(A=1), setting(C=3)], stages={"proxy": {"command": "python -S train.py"}}
    )
    run_in_threads(task, trials=2, slots=2, certify=False)
    assert rows("select proposals, keeps, discards, kept_gain from specialists") == [(2, 2, 0, 6)]
    assert rows("select proxied = compared, correlation from proxy_quality") == [(True, pytest.approx(1))]


def test_the_cookbook_answers_each_of_its_questions(known):
    assert len(COOKBOOK) >= 12
    for question, query in COOKBOOK.items():
        found = api.query(query.replace("'golf'", "'toy'").replace("LEARNING_RATE", "A ="))
        assert found, question
        assert all(any(row[name] is not None for row in found) for name in found[0]), question
