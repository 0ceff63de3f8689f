"""The three ways in which a probe ends."""

from trialforge.audit_records import ProbeResult


def found(probe: str, detail: str, cure: str, score: float | None = None) -> ProbeResult:
    return ProbeResult(probe=probe, outcome="found", detail=detail, cure=cure, score=score)


def passed(probe: str, detail: str) -> ProbeResult:
    return ProbeResult(probe=probe, outcome="passed", detail=detail)


def not_applicable(probe: str, why: str) -> ProbeResult:
    return ProbeResult(probe=probe, outcome="not_applicable", detail=why)
