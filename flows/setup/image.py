"""`--image`, which stands in for the task's own runtime. A campaign remembers it."""

import logging
from dataclasses import replace

from trialforge import events
from trialforge.config.load import TaskFile

log = logging.getLogger(__name__)


def image_option(given: str | None, known: events.TaskSet | None) -> str | None:
    """An empty one forgets what an earlier run was given."""
    if given is None and known and known.image:
        log.info("Stages run in %s, as an earlier --image said; --image '' undoes that.", known.image)
        return known.image
    return (given or "").strip() or None


def in_image(taskfile: TaskFile, image: str | None) -> TaskFile:
    runtime = {"image": image, "dockerfile": None, "python": None}
    return replace(taskfile, task=taskfile.task.model_copy(update=runtime)) if image else taskfile
