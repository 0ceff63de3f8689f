from tests.support.lineages import Story
from trialforge import events
from trialforge.cli.report.facts import records
from trialforge.cli.report.trials import trial_rows


def test_a_declined_trial_is_marked_and_does_not_count_as_tried():
    story = Story()
    story.trial("ada", "An idea.", [4.0])
    story.tell(events.Decided(trial=story.start("ada"), status="discard", declined=True))
    rows = trial_rows(story.state)
    assert [row["outcome"] for row in rows] == ["baseline", "discard", "declined"]
    assert records(rows, "specialist") == {"ada": {"discard": 1}}
