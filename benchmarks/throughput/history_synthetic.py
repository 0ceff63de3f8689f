"""Lengthens a real campaign with made-up trials that are as large as a model's.

Each has a 12 kB prompt, a reply, a diff, a 2 kB log and evidence. One in a hundred is kept and one in seven
fails. Only the keeps get real commits, since a run reads no other old code.
"""

import hashlib
import random
from collections.abc import Iterator
from datetime import UTC, datetime

from benchmarks.throughput.ours import TEAM
from trialforge import events
from trialforge.lineage.git.repository import Repository
from trialforge.lineage.home import CampaignFolder
from trialforge.lineage.journal.file import JournalWriter, sealed
from trialforge.lineage.journal.ledger import read_state
from trialforge.records import Evaluation, Failure, ModelCall, Proposal
from trialforge.state.fold import State

_SENTENCE = (
    "raise lower warm decay schedule width depth batch rate momentum dropout norm attention residual "
    "gradient clip cosine linear early late loss token context embedding head layer should because"
)
_WORDS = _SENTENCE.split()
_FAILURES = ("crash", "crash", "train_budget_overrun", "out_of_memory", "invalid_output")


def lengthen(folder: CampaignFolder, trials: int) -> None:
    """Append until the campaign has so many trials."""
    state, tip = read_state(folder)
    repository = Repository(folder.repository)
    with folder.journal.open("ab") as journal:  # the writer's sync of each line would take minutes
        for event in _run(state, repository, trials):
            now = datetime.now(UTC)
            line, tip = sealed(event, now, tip)
            journal.write(line)
            state.apply(event, now)
    JournalWriter(folder.journal, tip).close()  # notes the new tip


def _run(state: State, repository: Repository, trials: int) -> Iterator[events.Event]:
    yield events.RunStarted(seed=state.seed, sandbox="bubblewrap", slots=4)
    for number in range(len(state.trials), trials):
        yield from _trial(state, repository, number)
    yield events.RunEnded(end="trials_spent")


def _trial(state: State, repository: Repository, number: int) -> Iterator[events.Event]:
    dice, head, now = random.Random(number), state.head, datetime.now(UTC)

    def prose(words: int) -> str:
        return " ".join(dice.choices(_WORDS, k=words))

    def digest(length: int = 64) -> str:
        return hashlib.sha256(dice.randbytes(8)).hexdigest()[:length]

    kept, fails = number % 100 == 50, number % 7 == 0
    tree = head.tree  # real code, since the search may build on any trial
    commit = repository.commit(tree, [head.commit], f"Trial {number}", number) if kept else head.commit
    lines = "".join(f"{dice.choice('  +-')}    {prose(5)}\n" for _ in range(24))
    diff = f"diff --git a/program.py b/program.py\n--- a/program.py\n+++ b/program.py\n@@ -1,18 +1,18 @@\n{lines}"
    failure = (
        Failure(label=dice.choice(_FAILURES), feedback=prose(60), stage="run") if fails and not kept else None
    )
    score = None if failure else head.score + (0.001 if kept else -dice.uniform(0.01, 5))
    run = Evaluation(
        trial=number,
        commit=commit,
        purpose="search",
        seed=number,
        split="dev",
        score=score,
        failure=failure,
        metrics={} if failure else {"gain": score, "run_seconds": 2.02, "artifact_bytes": 80},
        stage_seconds={"run": 2.02, "score": 0.01},
        log_tail="".join(f"step {step:4d} loss {dice.random():.4f} rate 0.003\n" for step in range(60)),
        evidence=state.baseline.evaluations[0].evidence.model_copy(update={"artifact": digest()}),
        started_at=now,
        finished_at=now,
    )
    call = ModelCall(
        model="scripted", prompt=prose(1700), reply=prose(150), input_tokens=3000, output_tokens=300
    )
    specialist = TEAM[number % len(TEAM)]
    yield events.TrialStarted(
        trial=number, kind="proposal", parent=head.number, base=head.number, specialist=specialist
    )
    yield events.ModelCalled(trial=number, call=call)
    yield events.Proposed(trial=number, proposal=Proposal(hypothesis=prose(30)), tree=tree)
    yield events.Submitted(trial=number, commit=commit, diff=diff, fingerprint=digest())
    yield events.Evaluated(evaluation=run)
    if kept:
        yield events.Won(trial=number, reason="It beat the head.")
    status = "keep" if kept else "failed" if failure else "discard"
    yield events.Decided(trial=number, status=status, failure=failure, feedback=prose(15))
