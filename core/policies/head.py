"""Every trial builds on the head."""

from random import Random

from trialforge.policy import Archive


def choose(archive: Archive, random: Random) -> dict[str, object]:
    return {"parent": archive.head.trial, "reason": "On the head."}
