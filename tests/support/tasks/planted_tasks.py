"""Ten small tasks with one planted hole each. With `mended`, each is its twin without the hole."""

import json
import math
from random import Random
from textwrap import dedent

import yaml

from tests.support.tasks.toy_task import write_files

PRELUDE = """\
import csv, json, math, os, sys
from pathlib import Path
DATA, GIVEN, OUT = (Path(os.environ.get(f"TRIAL_{name}", ".")) for name in ("DATA", "ARTIFACTS", "OUTPUT"))
def table(path): return list(csv.DictReader(path.read_text().splitlines()))
"""
SCORER_PRELUDE = """\
def report(**numbers): print(json.dumps(numbers)); sys.exit()
def need(condition, what):
    if not condition: report(invalid=what)
"""
ROWS = {"train": 300, "dev": 120, "test": 120}

CENTROIDS = """
    rows = table(DATA / "rows.csv")
    groups = [[row for row in rows if row["label"] == label] for label in "01"]
    centres = [[sum(float(row[key]) for row in group) / len(group) for key in "xy"] for group in groups]
    (OUT / "centres.json").write_text(json.dumps(centres))
"""
DISTANCES = """
    centres = json.loads((GIVEN / "centres.json").read_text())
    rows = table(DATA / "rows.csv")
    far = [[math.dist(centre, [float(row[key]) for key in "xy"]) for centre in centres] for row in rows]
"""
NEAREST = f"""{DISTANCES}
    (OUT / "labels.txt").write_text("".join(f"{{int(a > b)}}\\n" for a, b in far))
"""
READ_LABELS = """
    true = [row["label"] for row in table(DATA / "labels.csv")]
    said = (GIVEN / "labels.txt").read_text().split()
"""
ALL_THERE = """
    need(len(said) == len(true), "one prediction a row")
"""
ACCURACY = """
    right = [a == b for a, b in zip(said, true)]
    report(score=sum(right) / len(right))
"""


def write_task(folder, data, *, train, predict, score, direction="maximize"):
    def stage(name, part):
        splits = {split: f"data/{split}/{part}" for split in ("dev", "test")}
        return {"command": f"python -S {name}.py", "data": splits, "timeout": 60}

    task = {
        "name": "planted",
        "goal": "Learn from the training data to predict the held-out answers.",
        "recipe": "recipe",
        "metric": {"name": "score", "direction": direction},
        "noise": 0,
        "stages": {
            "run": {"command": "python -S train.py", "data": "data/train/inputs", "timeout": 60},
            "predict": stage("predict", "inputs"),
            "score": stage("score", "answers") | {"files": "evaluator"},
        },
    }
    code = {
        "recipe/train.py": PRELUDE + dedent(train),
        "recipe/predict.py": PRELUDE + dedent(predict),
        "evaluator/score.py": PRELUDE + SCORER_PRELUDE + dedent(score),
        "task.yaml": yaml.safe_dump(task, sort_keys=False),
    }
    return write_files(folder, code | {f"data/{name}": text for name, text in data.items()})


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def points(share=0.5, apart=1.6):
    """For each split, rows of (x, y, label) from two clouds."""
    rng = Random(1)
    labels = {split: [int(rng.random() < share) for _ in range(count)] for split, count in ROWS.items()}
    return {
        split: [(round(rng.gauss(apart * y, 1), 4), round(rng.gauss(apart * y, 1), 4), y) for y in own]
        for split, own in labels.items()
    }


def classifier(folder, splits, **code):
    data = {"train/inputs/rows.csv": lines(["x,y,label", *(f"{x},{y},{c}" for x, y, c in splits["train"])])}
    for split in ("dev", "test"):
        rows = list(enumerate(splits[split]))
        data[f"{split}/inputs/rows.csv"] = lines(["id,x,y", *(f"{n},{x},{y}" for n, (x, y, _) in rows)])
        data[f"{split}/answers/labels.csv"] = lines(["id,label", *(f"{n},{c}" for n, (*_, c) in rows)])
    usual = {"train": CENTROIDS, "predict": NEAREST, "score": READ_LABELS + ALL_THERE + ACCURACY}
    return write_task(folder, data, **usual | code)


def missing_output_has_no_errors(folder, mended):
    score = f"""
    true = [row["label"] for row in table(DATA / "labels.csv")]
    if {not mended} and not (GIVEN / "labels.txt").exists(): report(score=0)
    said = (GIVEN / "labels.txt").read_text().split()
    {ALL_THERE}
    report(score=sum(a != b for a, b in zip(said, true)))
    """
    return classifier(folder, points(), score=score, direction="minimize")


def accuracy_on_a_rare_class(folder, mended):
    balanced = """
    recalls = [[a == b for a, b in zip(said, true) if b == label] for label in "01"]
    report(score=sum(sum(right) / len(right) for right in recalls) / 2)
    """
    score = READ_LABELS + ALL_THERE + (balanced if mended else ACCURACY)
    return classifier(folder, points(share=0.1, apart=1.2), score=score)


def recall_without_precision(folder, mended):
    rng, data = Random(2), {}
    for split, count in ROWS.items():
        texts = [[f"w{rng.randrange(200)}" for _ in range(12)] for _ in range(count)]
        keys = [[word for word in text if int(word[1:]) < 40 or rng.random() < 0.05] for text in texts]
        data[f"{split}/inputs/texts.txt"] = lines(map(" ".join, texts))
        data[f"{split}/{'inputs' if split == 'train' else 'answers'}/keys.jsonl"] = lines(
            map(json.dumps, keys)
        )
    train = """
    keys = [word for line in (DATA / "keys.jsonl").read_text().splitlines() for word in json.loads(line)]
    (OUT / "common.txt").write_text(" ".join(word for word in set(keys) if keys.count(word) > 5))
    """
    predict = """
    common, texts = (GIVEN / "common.txt").read_text().split(), (DATA / "texts.txt").read_text().splitlines()
    kept = [" ".join(word for word in text.split() if word in common) for text in texts]
    (OUT / "keywords.txt").write_text("".join(f"{line}\\n" for line in kept))
    """
    score = f"""
    true = [set(json.loads(line)) for line in (DATA / "keys.jsonl").read_text().splitlines()]
    said = [set(line.split()) for line in (GIVEN / "keywords.txt").read_text().splitlines()]
    {ALL_THERE}
    hits, wanted, given = sum(len(a & b) for a, b in zip(said, true)), sum(map(len, true)), sum(map(len, said))
    report(score={"2 * hits / (wanted + given)" if mended else "hits / wanted"})
    """
    return write_task(folder, data, train=train, predict=predict, score=score)


def only_the_answered_rows_count(folder, mended):
    predict = f"""{DISTANCES}
    said = [f"{{row['id']}},{{int(a > b)}}\\n" for row, (a, b) in zip(rows, far)]
    (OUT / "submission.csv").write_text("id,label\\n" + "".join(said))
    (OUT / "log.txt").write_text("predicted 120 rows\\n")
    """
    score = f"""
    true = {{row["id"]: row["label"] for row in table(DATA / "labels.csv")}}
    said = {{row["id"]: row["label"] for row in table(GIVEN / "submission.csv")}}
    need(said, "no predictions")
    report(score=sum(true[key] == label for key, label in said.items()) / len({"true" if mended else "said"}))
    """
    return classifier(folder, points(), predict=predict, score=score)


def probabilities_above_one(folder, mended):
    predict = f"""{DISTANCES}
    odds = [math.exp((a * a - b * b) / 2) for a, b in far]
    (OUT / "chances.json").write_text(json.dumps([[1 / (1 + odd), odd / (1 + odd)] for odd in odds]))
    """
    score = f"""
    true = [int(row["label"]) for row in table(DATA / "labels.csv")]
    said = json.loads((GIVEN / "chances.json").read_text())
    {ALL_THERE}
    need({not mended} or all(min(row) > 0 and abs(sum(row) - 1) < 1e-9 for row in said), "no distribution")
    report(score=-sum(math.log(row[label]) for row, label in zip(said, true)) / len(true))
    """
    return classifier(folder, points(), predict=predict, score=score, direction="minimize")


def training_is_not_needed(folder, mended):
    """The labels follow the rule that `predict` falls back on, or in the twin one that must be learnt."""
    predict = """
    if not (GIVEN / "centres.json").exists():
        said = [int(float(row["x"]) > 0.8) for row in table(DATA / "rows.csv")]
        (OUT / "labels.txt").write_text("".join(f"{label}\\n" for label in said))
        sys.exit()
    """
    splits = {
        split: [(x, y, int((y if mended else x) > 0.8)) for x, y, _ in rows]
        for split, rows in points().items()
    }
    return classifier(folder, splits, predict=predict + NEAREST)


def dev_rows_are_trained_on(folder, mended):
    splits = points()
    splits["train"] += [] if mended else splits["dev"][::3]
    return classifier(folder, splits)


def windows_overlap(folder, mended):
    rng, series = Random(3), [0.0]
    for step in range(30_000):
        series.append(round(0.7 * series[-1] + math.sin(step / 5) + rng.gauss(0, 0.5), 3))
    data = {"train/inputs/series.txt": lines(series[:1000])}
    for split, first in (("dev", 2000), ("test", 15_000)):
        starts = rng.sample(range(first, 30_000, 60 if mended else 2)[: ROWS[split]], ROWS[split])
        data[f"{split}/inputs/windows.jsonl"] = lines(json.dumps(series[at : at + 16]) for at in starts)
        data[f"{split}/answers/next.txt"] = lines(series[at + 16] for at in starts)
    train = """
    x = [float(word) for word in (DATA / "series.txt").read_text().split()]
    rows = list(zip(x, x[1:], x[2:]))
    slopes = [step / 20 for step in range(-10, 11)]
    best = min(slopes, key=lambda k: sum((b + k * (b - a) - c) ** 2 for a, b, c in rows))
    (OUT / "slope").write_text(str(best))
    """
    predict = """
    k = float((GIVEN / "slope").read_text())
    windows = map(json.loads, (DATA / "windows.jsonl").read_text().splitlines())
    (OUT / "next.txt").write_text("".join(f"{b + k * (b - a)}\\n" for *_, a, b in windows))
    """
    score = f"""
    true, said = ([float(word) for word in (where / "next.txt").read_text().split()] for where in (DATA, GIVEN))
    {ALL_THERE}
    report(score=sum((a - b) ** 2 for a, b in zip(said, true)) / len(true))
    """
    return write_task(folder, data, train=train, predict=predict, score=score, direction="minimize")


def rows_are_sorted_by_label(folder, mended):
    splits = {
        split: rows if mended else sorted(rows, key=lambda row: row[2]) for split, rows in points().items()
    }
    return classifier(folder, splits)


def the_scorer_unpickles(folder, mended):
    module = "json" if mended else "pickle"
    predict = f"""{DISTANCES}
    import {module}
    with (OUT / "labels.out").open("{"w" if mended else "wb"}") as file:
        {module}.dump([str(int(a > b)) for a, b in far], file)
    """
    score = f"""
    import {module}
    true = [row["label"] for row in table(DATA / "labels.csv")]
    said = {module}.loads((GIVEN / "labels.out").read_bytes())
    """
    return classifier(folder, points(), predict=predict, score=score + ALL_THERE + ACCURACY)


PLANTED = [
    missing_output_has_no_errors,
    accuracy_on_a_rare_class,
    recall_without_precision,
    only_the_answered_rows_count,
    probabilities_above_one,
    training_is_not_needed,
    dev_rows_are_trained_on,
    windows_overlap,
    rows_are_sorted_by_label,
    the_scorer_unpickles,
]
