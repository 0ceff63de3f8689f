"""Fill $PREPARED with Fashion-MNIST, or with scikit-learn's digits where that is absent."""

import argparse
import gzip
import hashlib
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
DIGITS_FOR_TRAINING = 1000
Examples = tuple[np.ndarray, np.ndarray]


def fashion(part: str) -> Examples:
    images = gzip.decompress((FASHION / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FASHION / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
    return shuffled(pixels, np.frombuffer(labels, np.uint8, offset=8))


def digits() -> Examples:
    if not (spec := find_spec("sklearn")) or not spec.origin:
        sys.exit(
            "speedrun needs images: `apt install dataset-fashion-mnist`, or set FASHION_MNIST to a folder "
            "with its four .gz files, or `pip install scikit-learn` for the smaller digits set."
        )
    table = np.loadtxt(Path(spec.origin).parent / "datasets/data/digits.csv.gz", np.uint8, delimiter=",")
    return shuffled(table[:, :-1].reshape(-1, 8, 8) * 15, table[:, -1])


def shuffled(images: np.ndarray, labels: np.ndarray) -> Examples:
    """Seeded by the labels, so that a candidate which reads this file cannot undo the shuffle."""
    seed = int.from_bytes(hashlib.sha256(images.tobytes() + labels.tobytes()).digest())
    order = np.random.default_rng(seed).permutation(len(labels))
    return images[order], labels[order]


def copies(name: str) -> set[Path]:
    """The files of this name in what a sandbox mounts."""
    roots = {Path(prefix).resolve() for prefix in ("/usr", sys.base_prefix, sys.prefix)}
    return {Path(folder, name) for root in roots for folder, _, names in os.walk(root) if name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fashion-target", type=float, required=True)
    parser.add_argument("--digits-target", type=float, required=True)
    targets = parser.parse_args()
    if not find_spec("torch"):
        sys.exit("speedrun needs PyTorch: `pip install torch scikit-learn`, the `torch` extra of trialforge.")
    if FASHION.is_dir():
        (train_images, train_labels), (images, labels) = fashion("train"), fashion("t10k")
        target, hidden = targets.fashion_target, {FASHION.resolve(), *copies("t10k-labels-idx1-ubyte.gz")}
    else:
        (train_images, images), (train_labels, labels) = (
            np.split(array, [DIGITS_FOR_TRAINING]) for array in digits()
        )
        target, hidden = targets.digits_target, copies("digits.csv.gz")
    prepared = Path(os.environ["PREPARED"])
    for start, split in enumerate(("dev", "test")):
        arrays = {
            "inputs/train_images": train_images,
            "inputs/train_labels": train_labels,
            "inputs/images": images[start::2],
            "answers/labels": labels[start::2],
            "answers/target": np.array(target),
        }
        for name, array in arrays.items():
            (prepared / split / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(prepared / split / name, array)
    outermost = sorted(path for path in hidden if hidden.isdisjoint(path.parents))
    (prepared / "hide.txt").write_text("".join(f"{path}\n" for path in outermost))


if __name__ == "__main__":
    main()
