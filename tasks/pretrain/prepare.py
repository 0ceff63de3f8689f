"""Fill $PREPARED with the training text and, for each split, multiple-choice completions."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import corpus
import numpy as np

CONTEXT = 20
OPTION = 4
OPTIONS = 4
STRIDE = 60


def questions(rows: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """One row in four becomes a question. The others lend it their last bytes, as wrong options.

    The rows are shuffled, lie apart in the text and are used once, so comparing questions teaches nothing.
    """
    groups = rows[: len(rows) // OPTIONS * OPTIONS].reshape(-1, OPTIONS, CONTEXT + OPTION)
    contexts, options = groups[:, 0, :CONTEXT], groups[:, :, CONTEXT:]
    answers = rng.integers(OPTIONS, size=len(groups))
    options = np.array([np.roll(row, answer, axis=0) for row, answer in zip(options, answers, strict=True)])
    distinct = [len({option.tobytes() for option in row}) == OPTIONS for row in options]
    return {
        "questions/contexts": contexts[distinct],
        "questions/options": options[distinct],
        "answers/answers": answers[distinct],
    }


def main() -> None:
    if not find_spec("torch"):
        sys.exit("pretrain needs PyTorch: `pip install torch`, the `torch` extra of trialforge.")
    prepared = Path(os.environ["PREPARED"])
    text = corpus.held_out_text()
    rng = corpus.shuffler(text)
    for split, rows in corpus.spaced_rows(text, CONTEXT + OPTION, STRIDE).items():
        for name, array in questions(rows, rng).items():
            (prepared / split / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(prepared / split / name, array)
    (prepared / "train").mkdir(exist_ok=True)
    (prepared / "train" / "train.txt").write_bytes(corpus.training_text())
    corpus.write_hide_list(prepared)


if __name__ == "__main__":
    main()
