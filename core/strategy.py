"""The task file's `search` section: what to build on, and who proposes."""

from trialforge.fields import Section


class Search(Section):
    """How the next trial is chosen."""
