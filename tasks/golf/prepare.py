"""Fill $PREPARED with the training text and, for each split, contexts and the bytes that follow them."""

import os
from pathlib import Path

import corpus
import numpy as np

CONTEXT = 24
STRIDE = 125
"""Rows this far apart cannot be stitched together, and none hints at the byte that another hides."""


def main() -> None:
    prepared = Path(os.environ["PREPARED"])
    for split, rows in corpus.spaced_rows(corpus.held_out_text(), CONTEXT + 1, STRIDE).items():
        for name, array in {"contexts": rows[:, :-1], "answers": rows[:, -1]}.items():
            (prepared / split / name).mkdir(parents=True, exist_ok=True)
            np.save(prepared / split / name / f"{name}.npy", array)
    (prepared / "train").mkdir(exist_ok=True)
    (prepared / "train" / "train.txt").write_bytes(corpus.training_text())
    corpus.write_hide_list(prepared)


if __name__ == "__main__":
    main()
