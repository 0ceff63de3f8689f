"""What can go wrong, by whose fault. A candidate's failure is no error: it is a `Failure` record."""


class TrialforgeError(Exception):
    """The work failed. The message gives the cause and the cure, and is shown without a traceback."""

    exit_status = 1


class BadInput(TrialforgeError):
    """The user gave something that cannot be used."""

    exit_status = 2


class HarnessFault(TrialforgeError):
    """Our fault or the machine's. It is retried, and never blamed on a candidate."""


class DiskFull(HarnessFault):
    """The disk filled up under a run. Whose fault that is depends on how much the run had written."""

    def __init__(self, message: str, written: int = 0, stage_seconds: dict[str, float] | None = None) -> None:
        super().__init__(message)
        self.written, self.stage_seconds = written, stage_seconds or {}


class MachineUnusable(TrialforgeError):
    """Another attempt would only waste more compute. The run ends, and its trials wait for the next."""


class ModelUnavailable(TrialforgeError):
    """A model's server stayed away for longer than a specialist waits."""


class ModelRefused(BadInput):
    """A model's server turned down the key or the model's name, which no retry mends."""


class Cancelled(Exception):
    """The run is stopping. The work in hand has no result, and the next run takes it up."""
