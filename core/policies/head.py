"""Every trial builds on the head."""


def choose(archive, random):
    return {"parent": archive.head.trial, "reason": "On the head."}
