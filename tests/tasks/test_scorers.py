import math
import runpy
from pathlib import Path

import numpy as np
import pytest

TASKS = Path(__file__).parents[2] / "tasks"
golf, circles, speedrun, pretrain = (
    runpy.run_path(str(TASKS / name / "evaluator/score.py"))["score"]
    for name in ("golf", "circles", "speedrun", "pretrain")
)
ANSWERS = np.array([3, 0, 1, 2], np.uint8)
UNIFORM = np.full((4, 256), -math.log(256), "<f4")
# Every number is exact in binary, and neighbours touch.
GRID = [[(2 * (i % 8) + 1) / 16, (2 * (i // 8) + 1) / 16, 1 / 16] for i in range(26)]


def as_text(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows).encode()


def with_first(array, value):
    changed = array.copy()
    changed[0, 0] = value
    return changed.tobytes()


GOOD = {
    "golf": (lambda path: golf(path, ANSWERS), UNIFORM.tobytes()),
    "circles": (circles, as_text(GRID)),
    "speedrun": (lambda path: speedrun(path, ANSWERS, 0.9), ANSWERS.tobytes()),
    "pretrain": (lambda path: pretrain(path, ANSWERS), ANSWERS.tobytes()),
}


@pytest.fixture
def output(tmp_path):
    def write(content):
        (tmp_path / "output").write_bytes(content)
        return tmp_path / "output"

    return write


@pytest.mark.parametrize("name", GOOD)
def test_only_a_plain_file_of_the_right_size_is_scored(name, output, tmp_path):
    score, good = GOOD[name]
    assert "invalid" not in score(output(good))
    (tmp_path / "link").symlink_to(output(good))
    for path in (tmp_path / "link", tmp_path / "missing", tmp_path):
        assert list(score(path)) == ["invalid"]
    for content in (b"", good[: len(good) // 2], good * 2):
        assert list(score(output(content))) == ["invalid"]
    with output(good).open("r+b") as file:
        file.truncate(10**11)  # sparse
    assert "100000000000 bytes" in score(tmp_path / "output")["invalid"]


def test_golf_gives_a_uniform_guess_eight_bits_and_an_even_bet_one(output):
    assert golf(output(UNIFORM.tobytes()), ANSWERS)["bits_per_byte"] == pytest.approx(8)
    bet = np.full((4, 256), math.log(0.5 / 255), "<f4")
    bet[range(4), ANSWERS] = math.log(0.5)
    scored = golf(output(bet.tobytes()), ANSWERS)
    assert scored.pop("parts") == pytest.approx([1] * 4)
    assert scored == pytest.approx({"bits_per_byte": 1, "accuracy": 1})


def test_golf_gives_nothing_for_mass_inside_the_tolerance(output):
    assert golf(output((UNIFORM + 9e-4).tobytes()), ANSWERS)["bits_per_byte"] == pytest.approx(8, abs=1e-9)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 0, 3e38])
def test_golf_refuses_what_is_no_distribution_whatever_the_answers(value, output):
    path = output(with_first(UNIFORM, value))
    assert list(golf(path, ANSWERS)) == ["invalid"]
    assert golf(path, ANSWERS) == golf(path, np.zeros(4, np.uint8))


def test_circles_may_touch(output):
    assert circles(output(as_text(GRID))) == {"sum_of_radii": 26 / 16}


@pytest.mark.parametrize(
    ("first", "reason"),
    [
        ([math.nextafter(1 / 16, 1), 1 / 16, 1 / 16], "lines 1 and 2 overlap"),
        ([math.nextafter(1 / 16, 0), 1 / 16, 1 / 16], "leaves the square"),
        ([0.5, math.nextafter(15 / 16, 1), 1 / 16], "leaves the square"),
        ([0.5, 0.9, 0], "not above 0"),
        ([0.5, 0.9, -0.01], "not above 0"),
        ([0.5, 0.9, "nan"], "finite"),
        ([0.5, 0.9, "1e999999999"], "finite"),
        ([0.5, 0.9], "three"),
        ([0.5, 0.9, "é"], "not a number"),
    ],
)
def test_circles_have_no_tolerance(first, reason, output):
    assert reason in circles(output(as_text([first, *GRID[1:]])))["invalid"]


def test_circles_finds_an_overlap_that_floats_would_round_away(output):
    wider = math.nextafter(1 / 16, 1)
    assert wider + 1 / 16 == 1 / 8
    pair = [[0.25, 0.75, wider], [0.375, 0.75, 1 / 16]]
    assert "lines 1 and 2 overlap" in circles(output(as_text([*pair, *GRID[2:]])))["invalid"]


def test_speedrun_reports_the_margin_over_its_target(output):
    result = speedrun(output(bytes([3, 0, 1, 9])), ANSWERS, 0.9)
    assert (result["accuracy"], result["margin"]) == pytest.approx((0.75, -0.15))
    assert list(speedrun(output(bytes([3, 0, 1, 10])), ANSWERS, 0.9)) == ["invalid"]


def test_pretrain_is_centred_on_chance(output):
    assert pretrain(output(bytes(4)), ANSWERS)["centred_accuracy"] == 0
    assert pretrain(output(ANSWERS.tobytes()), ANSWERS)["centred_accuracy"] == 1
    assert list(pretrain(output(bytes([3, 0, 1, 4])), ANSWERS)) == ["invalid"]
