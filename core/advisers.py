"""The task file's `lessons` and `review` sections: models that advise the search and never score it."""

from trialforge.fields import Section


class Distilling(Section):
    """A model distils the lineage into lessons."""


class Reviewing(Section):
    """A second model reads each proposal before it is evaluated."""
