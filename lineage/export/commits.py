"""The commits of an export: each keep's hypothesis as the message, its measurements as git trailers."""

import re

from trialforge.events import Ablated
from trialforge.lineage.export.repository import ExportCommit
from trialforge.records import Trial, present
from trialforge.state.fold import State
from trialforge.state.messages import certificate_text, score_text
from trialforge.text import one_line, printable

SUBJECT_WIDTH = 72
# Anything else could read as a trailer, a comment, or the line at which git cuts a message off.
_PLAIN_SUBJECT = re.compile(r"(?![\w-]+\s*:)\w")


def export_steps(state: State) -> list[ExportCommit]:
    """The baseline, then each keep."""
    trials = [state.trials[number] for number in state.chain]
    return [
        ExportCommit(present(trial.commit), f"{_prose(state, trial)}\n\n{_trailers(state, trial)}")
        for trial in trials
    ]


def seen_gain(state: State, trial: Trial) -> float | None:
    """Against its base, as the search saw it. Positive is better."""
    against = None if trial.base is None else state.trials[trial.base].score
    return None if trial.score is None or against is None else state.sign * (trial.score - against) + 0.0


def latest_ablation(state: State, keep: int) -> Ablated | None:
    return next((ablated for ablated in reversed(state.ablations) if ablated.keep == keep), None)


def earned_text(state: State, ablated: Ablated) -> str:
    if ablated.earned is None:
        return "the head does not stand without it"
    text = f"{ablated.earned:.4g}"
    if ablated.low is not None and ablated.high is not None and ablated.low != ablated.high:
        text += f", 95% interval {ablated.low:.4g} to {ablated.high:.4g}"
    if state.task and state.task.self_reported:
        text += " (self-reported)"
    if ablated.trial in state.chain:
        return f"{text}; dropped in trial {ablated.trial}"
    return text if ablated.head == state.head.number else f"{text}, when the head was trial {ablated.head}"


def _prose(state: State, trial: Trial) -> str:
    if trial.kind == "baseline":
        return f"The recipe as the campaign {state.name} found it"
    hypothesis = printable(trial.hypothesis).strip() or "No hypothesis was given"
    plain = _PLAIN_SUBJECT.match(hypothesis)
    subject = one_line(hypothesis if plain else f"Trial {trial.number}, {hypothesis}", SUBJECT_WIDTH)
    if subject == hypothesis:
        return subject
    return "\n".join([subject, "", *(f"> {line}".rstrip() for line in hypothesis.splitlines())])


def _trailers(state: State, trial: Trial) -> str:
    marked = bool(state.task and state.task.self_reported)
    gain, ablated = seen_gain(state, trial), latest_ablation(state, trial.number)
    certificate = state.certificate if trial.number == state.head.number else None
    trailers = {
        "Campaign": state.name,
        "Trial": trial.number,
        "Specialist": trial.specialist,
        "Metric": state.task and f"{state.task.metric}, {state.task.direction}",
        "Score": score_text(trial.score, self_reported=marked),
        "Runs": len(trial.scores),
        "Seen-Gain": None if gain is None else score_text(gain, self_reported=marked),
        "Earned": ablated and earned_text(state, ablated),
        "Certificate": certificate and state.task and certificate_text(certificate, state.task.metric),
    }
    return "\n".join(
        f"Trialforge-{key}: {one_line(str(value), 300)}"
        for key, value in trailers.items()
        if value is not None
    )
