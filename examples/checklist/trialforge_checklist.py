"""A specialist that works through a list of edits, each a replacement of text in one file."""

from pydantic import BaseModel, ValidationError

from trialforge.errors import BadInput
from trialforge.records import Proposal


class Idea(BaseModel, extra="forbid"):
    why: str
    old: str
    new: str


class Settings(BaseModel, extra="forbid"):
    file: str
    ideas: list[Idea]


class Checklist:
    def __init__(self, spec, setup):
        try:
            self.settings = Settings.model_validate(spec.settings)
        except ValidationError as error:
            raise BadInput(f"Specialist {spec.name}: correct its `settings`. {error}") from error
        file = self.settings.file
        if not (setup.may_edit(file) and (setup.baseline / file).is_file()):
            raise BadInput(f"Specialist {spec.name}: {file} is no editable file; correct `settings.file`")

    def propose(self, brief, bench):
        file = bench.checkout / self.settings.file
        before = file.read_bytes()
        for idea in self.settings.ideas:
            file.write_bytes(before.replace(idea.old.encode(), idea.new.encode()))
            if bench.check() is None:  # it is legal, changes something, and was not tried before
                return Proposal(hypothesis=idea.why)
        file.write_bytes(before)
        return Proposal(hypothesis="", gave_up="Every idea on the list has been tried.")
