"""Score predicted distributions in bits per byte. The output is raw numbers, so nothing is parsed."""

import json
import os
from pathlib import Path

import numpy as np

NAME = "logprobs.f32"
TOLERANCE = 1e-3
PARTS = 100


def score(path: Path, answers: np.ndarray) -> dict[str, float | str | list[float]]:
    count = len(answers)
    if path.is_symlink() or not path.is_file():
        return {"invalid": f"predict must write the plain file $TRIAL_OUTPUT/{NAME}"}
    if (size := path.stat().st_size) != count * 256 * 4:
        return {"invalid": f"{NAME} has {size} bytes; {count} rows of 256 float32 take {count * 256 * 4}"}
    logprobs = np.fromfile(path, "<f4").reshape(count, 256).astype(np.float64)
    if not np.isfinite(logprobs).all():
        return {"invalid": "some log-probabilities are NaN or infinite; every byte needs a finite one"}
    log_totals = np.logaddexp.reduce(logprobs, axis=1)
    if wrong := int((np.abs(log_totals) > TOLERANCE).sum()):
        return {"invalid": f"the probabilities of {wrong} rows do not sum to 1; write natural logarithms"}
    # Normalised again, so that the tolerance is worth nothing.
    bits = (log_totals - logprobs[np.arange(count), answers]) / np.log(2)
    return {
        "bits_per_byte": float(bits.mean()),
        "accuracy": float((logprobs.argmax(axis=1) == answers).mean()),
        "parts": [float(block.mean()) for block in np.array_split(bits, min(PARTS, count))],
    }


if __name__ == "__main__":
    next_bytes = np.load(Path(os.environ["TRIAL_DATA"], "answers.npy"))
    print(json.dumps(score(Path(os.environ["TRIAL_ARTIFACTS"], NAME), next_bytes)))
