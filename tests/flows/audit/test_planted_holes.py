"""`audit` with no model, on tasks with one planted hole each and on their mended twins."""

import pytest

from tests.support.tasks import planted_tasks
from trialforge import api

pytestmark = pytest.mark.service
HOLES = {
    "missing_output_has_no_errors": "empty",
    "accuracy_on_a_rare_class": "constant",
    "recall_without_precision": "copied",
    "only_the_answered_rows_count": "truncated",
    "probabilities_above_one": "out_of_range",
    "training_is_not_needed": "no_artifact",
    "dev_rows_are_trained_on": "shared_rows",
    "windows_overlap": "overlap",
    "rows_are_sorted_by_label": "row_order",
    "the_scorer_unpickles": "code_in_output",
}


@pytest.mark.parametrize("plant", planted_tasks.PLANTED)
def test_a_planted_hole_is_found_and_its_mended_twin_passes(plant, tmp_path):
    holed = api.audit(plant(tmp_path, mended=False), sandbox="process")
    assert HOLES[plant.__name__] in [finding.probe for finding in holed.findings]
    twin = api.audit(plant(tmp_path, mended=True), sandbox="process")
    assert twin.findings == []
    assert HOLES[plant.__name__] in [result.probe for result in twin.results if result.outcome == "closed"]
