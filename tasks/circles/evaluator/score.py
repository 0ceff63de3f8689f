"""Check a packing at zero tolerance: each number is read as a float, then compared as an exact fraction."""

import json
import math
import os
from fractions import Fraction
from itertools import combinations
from pathlib import Path

NAME = "circles.txt"
COUNT = 26
MAX_BYTES = 20_000


def score(path: Path) -> dict[str, float | str]:
    if path.is_symlink() or not path.is_file():
        return {"invalid": f"run must write the plain file $TRIAL_OUTPUT/{NAME}"}
    if (size := path.stat().st_size) > MAX_BYTES:
        return {"invalid": f"{NAME} has {size} bytes; the limit is {MAX_BYTES}"}
    try:
        rows = [[float(word) for word in line.split()] for line in path.read_bytes().strip().splitlines()]
    except ValueError:
        return {"invalid": f"{NAME} holds something that is not a number"}
    if len(rows) != COUNT or any(len(row) != 3 or not all(map(math.isfinite, row)) for row in rows):
        return {"invalid": f"{NAME} needs {COUNT} lines of three finite numbers: x y radius"}
    circles = [[Fraction(number) for number in row] for row in rows]
    for line, (x, y, radius) in enumerate(circles, 1):
        if radius <= 0:
            return {"invalid": f"the radius on line {line} is not above 0"}
        if radius > min(x, y, 1 - x, 1 - y):
            return {"invalid": f"the circle on line {line} leaves the square; there is no tolerance"}
    for (first, (x1, y1, r1)), (second, (x2, y2, r2)) in combinations(enumerate(circles, 1), 2):
        if (x1 - x2) ** 2 + (y1 - y2) ** 2 < (r1 + r2) ** 2:
            return {"invalid": f"the circles on lines {first} and {second} overlap; there is no tolerance"}
    return {"sum_of_radii": float(sum(radius for _, _, radius in circles))}


if __name__ == "__main__":
    print(json.dumps(score(Path(os.environ["TRIAL_ARTIFACTS"], NAME))))
