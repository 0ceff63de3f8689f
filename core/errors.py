"""What can go wrong, by whose fault. A candidate's failure is no error: it is a `Failure` record."""


class TrialforgeError(Exception):
    """The work failed. The message gives the cause and the cure, and is shown without a traceback."""

    exit_status = 1


class BadInput(TrialforgeError):
    """The user gave something that cannot be used."""

    exit_status = 2


class HarnessFault(TrialforgeError):
    """Our fault or the machine's. It is retried, and never blamed on a candidate."""


class ModelUnavailable(TrialforgeError):
    """A model's server stayed away for longer than a specialist waits."""


class ModelRefused(BadInput):
    """A model's server turned down the key or the model's name, which no retry mends."""


class Cancelled(Exception):
    """The run is stopping. The work in hand has no result, and the next run takes it up."""
