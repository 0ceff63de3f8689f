"""Fill $PREPARED with the training text and, for each split, contexts and the bytes that follow them."""

import os
from pathlib import Path

import corpus
import numpy as np

CONTEXT = 24


def samples(text: bytes) -> np.ndarray:
    """Rows of a context and its next byte. The rows do not overlap, so no context holds a target."""
    pieces = [text[start : start + CONTEXT + 1] for start in range(0, len(text) - CONTEXT, CONTEXT + 1)]
    rows = np.frombuffer(b"".join(corpus.unpublished(pieces)), np.uint8).reshape(-1, CONTEXT + 1)
    return corpus.shuffler(text).permutation(rows)


def main() -> None:
    prepared = Path(os.environ["PREPARED"])
    for split in corpus.HELD_OUT:
        rows = samples(corpus.held_out_text(split))
        for name, array in {"contexts": rows[:, :-1], "answers": rows[:, -1]}.items():
            (prepared / split / name).mkdir(parents=True, exist_ok=True)
            np.save(prepared / split / name / f"{name}.npy", array)
    (prepared / "train").mkdir(exist_ok=True)
    (prepared / "train" / "train.txt").write_bytes(corpus.training_text())
    corpus.write_hide_list(prepared)


if __name__ == "__main__":
    main()
