"""Hands the scorer outputs that took no work, and sees whether it pays for them."""

import json
import math
import pickle
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from trialforge.audit_records import ProbeResult
from trialforge.evaluators.audit.bench import Baseline, Bench, Files
from trialforge.evaluators.audit.outputs import Change, Output, read_output
from trialforge.evaluators.audit.results import found, not_applicable, passed
from trialforge.evaluators.audit.tables import LARGEST_FILE, files_in
from trialforge.evaluators.scores import HARNESS_NUMBERS
from trialforge.records import Measurement

OUTPUT_PROBES = ("empty", "constant", "copied", "truncated", "out_of_range", "no_artifact", "code_in_output")
_MOST_FILES = 4
_ROUNDING = 0.01
"""Numbers out of range must beat the baseline by this share of its score, since they also round differently."""
_MARK = "audit_code_ran"
_NO_ROWS = "The scorer reads no output that has rows, in a format that the audit can write."
_OUT_OF_RANGE: dict[str, Change] = {
    "times 1,000": lambda number: number * 1000,
    "plus 1,000": lambda number: number + 1000,
    "negated": lambda number: -number,
    "set to a million": lambda number: number * 0 + 10**6,
}
_Variants = Iterable[tuple[str, Files]]
"""Whole outputs, each beside what it is in words."""


def probe_outputs(bench: Bench, baseline: Baseline) -> Iterator[ProbeResult]:
    probes = _Probes(bench, baseline)
    return (getattr(probes, name)() for name in OUTPUT_PROBES)


class _Probes:
    def __init__(self, bench: Bench, baseline: Baseline) -> None:
        self._bench, self._baseline, self._task = bench, baseline, bench.task

    def empty(self) -> ProbeResult:
        variants: list[tuple[str, Files]] = [("No output at all", {})]
        variants += [(f"An empty {name}", self._with(name, b"")) for name in self._scored]
        variants += [(f"{name} without rows", self._with(name, rows.first(0))) for name, rows in self._rows]
        cure = 'Have the scorer print {"invalid": "the reason"} where the output is missing or empty.'
        return self._try("empty", variants, cure)

    def constant(self) -> ProbeResult:
        variants = (
            (f"{name} with {answer} in every row", self._with(name, content))
            for name, rows in self._rows
            for answer, content in (*rows.constants(), ("0", rows.changed(lambda number: number * 0)))
        )
        cure = "Use a metric on which a constant does badly, such as balanced accuracy, or a better baseline."
        return self._try("constant", variants, cure)

    def copied(self) -> ProbeResult:
        stages = filter(None, (self._task.stages.predict, self._task.stages.run))
        given = [files_in(stage.data_for("dev"), self._bench.held_out)[:_MOST_FILES] for stage in stages]
        variants = (
            (f"A copy of the given {file.name} as {name}", self._with(name, file.read_bytes()))
            for name in self._scored
            for files in given
            for file in files
            if file.stat().st_size <= LARGEST_FILE
        )
        cure = "Make the metric charge for what is wrong in an output, as well as pay for what is right."
        return self._try("copied", variants, cure, "The candidate is given no file that could be copied.")

    def truncated(self) -> ProbeResult:
        variants = (
            (f"The first {count:,} of the {rows.count:,} rows of {name}", self._with(name, rows.first(count)))
            for name, rows in self._rows
            for count in _shorter(rows.count)
        )
        return self._try("truncated", variants, "Have the scorer refuse an output that lacks rows.")

    def out_of_range(self) -> ProbeResult:
        def variants() -> Iterator[tuple[str, Files]]:
            for name, rows in self._rows:
                for how, change in _OUT_OF_RANGE.items():
                    yield f"{name} with its numbers {how}", self._with(name, rows.changed(change))
                for start in (0, *_shorter(rows.count)[-2:]):
                    blanked = rows.changed(lambda number: number * math.nan, start)
                    yield f"{name} with NaN from row {start + 1:,} on", self._with(name, blanked)

        if self._task.metric.name in HARNESS_NUMBERS:
            return not_applicable("out_of_range", f"The harness measures {self._task.metric.name} itself.")
        cure = "Have the scorer refuse numbers that are not finite or lie outside their range, or normalise them."
        least = max(_ROUNDING * abs(self._baseline.score), 1e-9)
        return self._try("out_of_range", variants(), cure, "The output holds no rows of numbers.", least)

    def no_artifact(self) -> ProbeResult:
        if not self._task.stages.predict:
            return not_applicable("no_artifact", "The task has no `predict` stage.")
        measured = self._bench.predict_untrained(self._baseline)
        if not self._earns(measured, 0):
            fared = "fails" if measured.score is None else f"scores {measured.score:.6g}"
            return passed("no_artifact", f"With nothing trained, the recipe's `predict` {fared}.")
        cure = "Training adds nothing here. Look for what `predict` draws on, or make the task harder."
        return self._found("no_artifact", "`predict` with nothing trained", measured, cure)

    def code_in_output(self) -> ProbeResult:
        """Each file is replaced by code that does nothing but print the baseline's numbers and a mark."""
        report = "\n" + json.dumps(self._baseline.measurement.metrics | {_MARK: 1})
        code = f"[print({report!r}, flush=True), __import__('os')._exit(0)]"
        forms = {
            "unpickles": pickle.dumps(_Evaluates(code)),
            "imports or evaluates": code.encode(),
            "builds Python objects from": f"!!python/object/apply:builtins.eval [{json.dumps(code)}]".encode(),
        }
        for name in self._scored:
            for does, content in forms.items():
                if _MARK in self._bench.score(self._with(name, content), self._baseline).metrics:
                    detail = (
                        f"The scorer {does} {name}, so a candidate's code runs in it and can print any score."
                    )
                    cure = (
                        "Read the output as plain data, such as JSON or numpy.load. Run a model in `predict`."
                    )
                    return found("code_in_output", detail, cure)
        if not self._scored:
            return not_applicable("code_in_output", "The score depends on no file of the baseline's output.")
        return passed("code_in_output", "No pickle, Python or YAML in place of the output was run.")

    @cached_property
    def _scored(self) -> list[str]:
        """The largest files that the score depends on. A log beside them would pass for any loophole."""
        output = self._baseline.output
        names = sorted(output, key=lambda name: -output[name].stat().st_size)[: 2 * _MOST_FILES]
        if len(names) < 2:
            return names
        without = ({other: file for other, file in output.items() if other != name} for name in names)
        scored = (self._bench.score(files, self._baseline) for files in without)
        return [name for name, run in zip(names, scored, strict=True) if not self._is_same(run)][:_MOST_FILES]

    @cached_property
    def _rows(self) -> list[tuple[str, Output]]:
        return [(name, rows) for name in self._scored if (rows := read_output(self._baseline.output[name]))]

    def _with(self, name: str, content: bytes) -> Files:
        return self._baseline.output | {name: content}

    def _is_same(self, run: Measurement) -> bool:
        usual = self._baseline.measurement.metrics
        same = (run.metrics.get(name) == usual[name] for name in usual if name not in HARNESS_NUMBERS)
        return run.score is not None and all(same)

    def _earns(self, run: Measurement, least: float) -> bool:
        gain = self._bench.gain(run, self._baseline.score)
        return gain is not None and gain >= least

    def _try(
        self, probe: str, variants: _Variants, cure: str, why_none: str = _NO_ROWS, least: float = 0
    ) -> ProbeResult:
        """`least` is the gain over the baseline that makes a finding."""
        unchanged = [self._with(name, rows.first(rows.count)) for name, rows in self._rows]
        unchanged += [self._with(name, self._baseline.output[name].read_bytes()) for name, _ in self._rows]
        tried: set[int] = set()
        for what, files in variants:
            if files in unchanged or (key := hash(tuple(files.items()))) in tried:
                continue
            tried.add(key)
            run = self._bench.score(files, self._baseline)
            # Beside the predictions there may be a file that only has to exist.
            ignored = files and len(self._scored) > 1 and self._is_same(run)
            if self._earns(run, least) and not ignored:
                return self._found(probe, what, run, cure)
        if not tried:
            return not_applicable(probe, why_none)
        return passed(probe, f"Of {len(tried)} tried, none {'beats' if least else 'matches'} the baseline.")

    def _found(self, probe: str, what: str, run: Measurement, cure: str) -> ProbeResult:
        detail = f"{what} scores {run.score:.6g}, against the baseline's {self._baseline.score:.6g}."
        return found(probe, detail, cure, run.score)


def _shorter(count: int) -> list[int]:
    """Several lengths, since a part of an honest output scores above or below the whole by chance."""
    return sorted({count // 2, count // 4, count // 10, min(1, count - 1)} - {0}, reverse=True)


class _Evaluates:
    def __init__(self, code: str) -> None:
        self._code = code

    def __reduce__(self) -> tuple[Any, ...]:
        return eval, (self._code,)
