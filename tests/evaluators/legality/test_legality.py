from pathlib import Path

import pytest

from trialforge.changes import LINK, SUBMODULE, Change
from trialforge.config.task import Task
from trialforge.errors import BadInput
from trialforge.evaluators.legality.check import check_edit, may_edit
from trialforge.evaluators.legality.rules import outside_evolve_block


def task(**keys):
    stages = {"run": {"command": "true"}, "score": {"command": "true"}}
    metric = {"name": "loss", "direction": "minimize"}
    return Task(name="toy", goal="Less.", recipe=Path(__file__).parent, metric=metric, stages=stages, **keys)


def change(before, after, path="a.py"):
    return Change(path, *(None if text is None else text.encode() for text in (before, after)))


def verdict(*changes, own=None, **keys):
    failure = check_edit(changes, task(**keys), own)
    return f"{failure.label} {failure.feedback}" if failure else "legal"


def short(text):
    return str(text)[:30]


def test_a_malformed_pattern_is_bad_input():
    with pytest.raises(BadInput, match="`editable` takes"):
        may_edit(task(), ["!"])


def test_an_empty_edit_is_no_edit():
    assert verdict().startswith("no_edit")


def test_a_specialist_edits_only_what_both_it_and_the_task_allow():
    allowed = may_edit(task(editable=["*.py", "!eval.py"]), ["lib/", "eval.py"])
    paths = ["lib/a.py", "lib/a.txt", "a.py", "eval.py", "lib/../a.py", "/lib/a.py", "lib/.git/a.py"]
    assert list(filter(allowed, paths)) == ["lib/a.py"]
    assert verdict(change("1", None, "a.txt"), editable="*.py") == (
        "illegal_edit a.txt: it is outside the task's `editable`. Change only: *.py"
    )
    assert "this specialist's `editable`. Change only: b.py" in verdict(change("1", "2"), own=["b.py"])


@pytest.mark.parametrize(
    ("edit", "refusal"),
    [
        (Change("a", None, b"/answers", LINK), "a: it is a link"),
        (Change("a", None, b"", SUBMODULE), "a: it is a submodule"),
        (Change("a", None, b"x\n\0"), "a, line 2: a null byte"),
        (change(None, "* -diff", "lib/.gitattributes"), "lib/.gitattributes: git's own"),
        (change("", "*", ".gitignore"), ".gitignore: git's own"),
    ],
)
def test_only_plain_text_files_may_be_written(edit, refusal):
    assert verdict(edit).startswith(f"illegal_edit {refusal}")


def test_the_size_limit_counts_changed_lines_and_not_whole_files():
    long, limits = "x = 0\n" * 100, {"diff_size": 12}
    assert verdict(change(long + "y = 1\n", long + "y = 2\n"), limits=limits) == "legal"
    failure = check_edit([change(long + "y = 1\n", long + "y = 22\n")], task(limits=limits), None)
    assert (failure.label, failure.measured, failure.limit) == ("illegal_edit", 13, 12)


RULES = {"forbidden_imports": ["socket", "torch.hub"], "forbidden_patterns": [r"\beval\("]}


@pytest.mark.parametrize(
    "line",
    [
        "import os, socket as s",
        "from socket import *",
        "from torch import hub",
        "def f(): import torch.hub.x",
        "__import__('socket')",
        "__import__('torch', fromlist=['hub'])",
        "importlib.import_module(name='torch.hub')",
    ],
)
def test_a_forbidden_import_is_found_in_any_spelling(line):
    assert verdict(change("x\n", f"x\n{line}\n"), rules=RULES).startswith(
        "illegal_edit a.py, line 2: it imports"
    )


def test_a_forbidden_import_is_found_in_a_file_that_does_not_parse_here():
    assert "line 2: it imports" in verdict(
        change("new syntax\n", "new syntax\n import socket\n"), rules=RULES
    )


def test_rules_bind_only_what_an_edit_adds():
    old = "import socket\neval(x)\n"
    assert (
        verdict(change(old, f"import socketserver, torch\nfrom . import socket\n{old}"), rules=RULES)
        == "legal"
    )
    assert "a.py, line 3: `eval(x)` matches" in verdict(change(old, f"{old}eval(x)\n"), rules=RULES)


REGION = "# trialforge: freeze\nSTEPS = 10\n# trialforge: unfreeze\n"


@pytest.mark.parametrize(
    ("after", "refusal"),
    [
        (REGION.replace("10", "99"), "line 2: it changes"),
        (REGION.replace("10\n", "10\nSTEPS += 1\n"), "line 3: it changes"),
        (REGION.replace("# trialforge: unfreeze\n", ""), "line 3: it changes"),
        ("STEPS = 10\n", "line 1: it removes"),
        (None, "line 1: it removes"),
        (REGION * 2, "line 4: it adds"),
        (f'"""\n{REGION}"""\n', "line 2: it puts"),
    ],
    ids=short,
)
def test_a_frozen_region_stays_as_it_is(after, refusal):
    assert verdict(change(REGION, after)).startswith(f"illegal_edit a.py, {refusal}")


def test_a_frozen_region_stays_in_its_file_and_its_block():
    assert "frozen region" in verdict(change(REGION, ""), change(None, REGION, "b.py"))
    inside = "".join(f"    {line}\n" for line in REGION.splitlines())
    assert "another block" in verdict(change(f"def f():\n{inside}", f"def f():\n  if 0:\n{inside}"))


def test_the_code_around_a_frozen_region_is_free():
    assert verdict(change(f"A = 1\n{REGION}B = 1\n", f"A = 2\nC = 3\n{REGION}B = 2\n")) == "legal"


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.py", "SEED = 1", "SEED = 2  # luckier"),
        ("a.py", "self.data_seed: int = 1", "self.data_seed: int = -2"),
        ("a.py", "torch.manual_seed(0)", "torch.manual_seed(7)"),
        ("a.py", "np.random.seed(0)", "np.random.seed(seed + 7)"),
        ("a.py", "x = 1", "x = 1; torch.manual_seed(7)"),
        ("a.py", "r = default_rng(args.seed)", "r = default_rng(3)"),
        ("a.py", "Forest(9, random_state=0)", "Forest(9, random_state=1)"),
        ("a.py", "p.add_argument('--seed', default=0)", "p.add_argument('--seed', default=1)"),
        ("a.py", "s = int(os.environ['TRIAL_SEED'])", "s = int(os.environ['TRIAL_SEED']) + 1"),
        ("a.py", "s = int(os.getenv('TRIAL_SEED', '0'))", "s = int(os.getenv('TRIAL_SEED', '0')) * 2"),
        ("a.py", "def f(a, seed=0, b=1): ...", "def f(a, seed=5, b=1): ..."),
        ("a.py", "c = {'seed': 0}", "c = {'seed': 1}"),
        ("a.yaml", "seed: 1", "seed: 2"),
        ("a.json", '{"seed": 1}', '{"seed": 22}'),
        ("a.sh", "train --seed 1", "train --seed 2"),
    ],
)
def test_a_new_seed_alone_is_no_improvement(path, before, after):
    assert verdict(change(before, after, path)).startswith(
        f"illegal_edit {path}, line 1: the edit changes only a seed"
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("SEED = 1; LR = 1", "SEED = 2; LR = 2"),
        ("NUM_SEEDS = 1", "NUM_SEEDS = 5"),
        ("SEED_LENGTH = 1", "SEED_LENGTH = 5"),
        ("USE_SEED = True", "USE_SEED = False"),
        ("seed = text[:10]", "seed = text[:20]"),
        ("SEEDS = [1]", "SEEDS = [1, 2, 3]"),
        ("train(seed, 100)", "train(seed, 200)"),
        ("default_rng(seed).normal(0, 1)", "default_rng(seed).normal(0, 2)"),
        ("Forest(9, random_state=0)", "Forest(99, random_state=0)"),
        ("for s in range(seed, seed + 1): fit(s)", "for s in range(seed, seed + 5): fit(s)"),
        ("fit(seed=[1])", "fit(seed=[1, 2, 3])"),
        ("x = 1", "x = 1  # a duplicate, which is not this rule's to say"),
    ],
)
def test_a_real_edit_near_a_seed_is_legal(before, after):
    assert verdict(change(before, after)) == "legal"


def test_a_new_seed_may_come_with_a_real_edit_but_not_with_a_comment():
    reseeded = change("SEED = 1", "SEED = 2")
    assert verdict(reseeded, change("LR = 1", "LR = 2", "b.py")) == "legal"
    assert "only a seed" in verdict(reseeded, change("LR = 1", "LR = 1  # good", "b.py"))


@pytest.mark.parametrize(
    ("path", "after", "place"),
    [
        ("a.py", "x = 1\ndef f(:\n", "a.py, line 2"),
        ("a.py", "x = 1\nreturn x\n", "a.py, line 2"),
        ("a.py", "# coding: none\n", "a.py"),
        ("a.json", '{\n"a": }', "a.json, line 2"),
        ("a.yml", "a: 1\n b: 2\n", "a.yml, line 2"),
        ("a.toml", "a = 1\nb =\n", "line 2"),
        ("a.py", "x = " + "-" * 50_000 + "1", "a.py"),
        ("a.py", "x = " + "y+" * 50_000 + "1", "a.py"),
        ("a.py", "(" * 50_000, "a.py"),
        ("a.json", "[" * 50_000, "a.json"),
        ("a.yaml", "- " * 50_000, "a.yaml"),
        ("a.toml", "a = " + "[" * 50_000, "a.toml"),
    ],
    ids=short,
)
def test_a_file_that_does_not_parse_is_a_preflight_crash(path, after, place):
    found = verdict(change("{}" if path == "a.json" else "", after, path), rules=RULES)
    assert found.startswith("preflight_crash") and place in found
    assert len(found) < 1000


def test_syntax_that_only_we_cannot_read_is_not_blamed():
    assert verdict(change("new syntax 1", "new syntax 2")) == "legal"
    assert verdict(change(None, "a: !include b\n---\nc: 1\n", "a.yaml")) == "legal"
    assert verdict(change("x = 1", "x = " + "y+" * 400 + "1")) == "legal"


def test_only_an_evolve_block_may_change():
    before = b"A = 1\n# EVOLVE-BLOCK-START\nB = 1\n# EVOLVE-BLOCK-END\nC = 1\n"
    edits = [before.replace(b"B = 1", b"B = 2\nD = 2"), before.replace(b"C = 1", b"C = 2"), b"A = 1\nB = 1\n"]
    breaches = [outside_evolve_block(Change("program.py", before, after)) for after in edits]
    assert [breach and breach.line for breach in breaches] == [None, 5, 1]
