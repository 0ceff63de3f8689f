"""A proposal in the making: what has landed in the checkout, and the repairs that are left."""

from collections.abc import Sequence

from trialforge.agents.brief.build import Brief
from trialforge.agents.brief.templates import render
from trialforge.agents.editing.apply import Edit, apply_edits, list_files
from trialforge.agents.editing.match import EditRefused
from trialforge.agents.editing.parse_reply import parse_reply
from trialforge.agents.protocol import Workbench
from trialforge.records import Constant, Failure, Proposal
from trialforge.text import one_line

REPAIR_ROUNDS = 3
_LONGEST_HYPOTHESIS = 2000


class Draft:
    def __init__(self, brief: Brief, bench: Workbench) -> None:
        self.brief = brief
        self.bench = bench
        self.hypothesis = ""
        self.expected_change: float | None = None
        self.constants: dict[str, Constant] = {}
        self.landed = False
        self.done = False
        self.problem = ""
        """Why the last attempt did not land."""
        self._repairs = 0
        self._idea_stands = False

    def prompt(self, name: str, /, **values: object) -> str:
        return render(f"llm_{name}.jinja", self.brief.task.prompts, **values)

    def apply(self, edits: Sequence[Edit]) -> list[str]:
        changed = apply_edits(self.bench.checkout, edits, self.bench.may_edit)
        self.landed, self.constants = True, {}
        return changed

    def take_text(self, text: str, *, may_submit: bool = False) -> str:
        """Take a plain-text reply. With `may_submit`, one without edits hands in those made before."""
        try:
            reply = parse_reply(text, list_files(self.bench.checkout))
            # A repair's "sorry, fixed" is not the hypothesis.
            if reply.labelled or (reply.hypothesis and not self._idea_stands):
                self.hypothesis = reply.hypothesis
            if reply.expected_change is not None:
                self.expected_change = reply.expected_change
            if reply.edits:
                self._idea_stands = True
                self.apply(reply.edits)
            elif not (may_submit and self.landed and reply.hypothesis):
                return self.send_back("no_edit", "the reply held no edit")
        except EditRefused as refusal:
            return self.send_back("refused", str(refusal))
        return self.submit()

    def submit(self) -> str:
        """Smoke-run the checkout. Returns what to tell the model, unless the draft is done."""
        if self.landed:
            self.bench.save(self.proposal())
        failure = self.bench.smoke()
        if failure is None or failure.label == "harness_abort":  # no model can mend the harness
            self.done = True
            return ""
        self._idea_stands = failure.label != "duplicate"
        return self.send_back("failed", failure.feedback, failure)

    def send_back(self, kind: str, problem: str, failure: Failure | None = None) -> str:
        self.problem = problem
        self.done = self._repairs == REPAIR_ROUNDS
        self._repairs += 1
        return self.prompt(
            "repair.md",
            kind=kind,
            problem=problem,
            failure=failure,
            constants=self.constants,
            attempts=REPAIR_ROUNDS + 1 - self._repairs,
        )

    def proposal(self) -> Proposal:
        return Proposal(
            hypothesis=one_line(self.hypothesis, _LONGEST_HYPOTHESIS) or "(no hypothesis given)",
            expected_change=self.expected_change,
            constants=self.constants,
            gave_up=None if self.landed else one_line(f"No edit landed: {self.problem}", 600),
        )
