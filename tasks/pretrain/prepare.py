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


def questions(text: bytes) -> dict[str, np.ndarray]:
    """Cut the text into blocks: a context, its completion, and pieces that become wrong options elsewhere.

    No piece of the text is used twice, so nothing is learnt by comparing one question with another.
    """
    size = CONTEXT + OPTIONS * OPTION
    blocks = [text[start : start + size] for start in range(0, len(text) - size + 1, size)]
    fresh = set(corpus.unpublished([block[:CONTEXT] for block in blocks]))
    rng = corpus.shuffler(text)
    rows = rng.permutation(np.array([list(block) for block in blocks if block[:CONTEXT] in fresh], np.uint8))
    contexts, options = rows[:, :CONTEXT], rows[:, CONTEXT:].reshape(-1, OPTIONS, OPTION)
    for column in range(1, OPTIONS):
        options[:, column] = rng.permutation(options[:, column])
    answers = rng.integers(OPTIONS, size=len(rows))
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
    for split in corpus.HELD_OUT:
        for name, array in questions(corpus.held_out_text(split)).items():
            (prepared / split / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(prepared / split / name, array)
    (prepared / "train").mkdir(exist_ok=True)
    (prepared / "train" / "train.txt").write_bytes(corpus.training_text())
    corpus.write_hide_list(prepared)


if __name__ == "__main__":
    main()
