"""An edit is applied exactly, or refused with nothing changed."""

import difflib
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trialforge.agents.editing.apply import Write, apply_edits
from trialforge.agents.editing.match import EditRefused
from trialforge.agents.editing.parse_reply import apply_reply, parse_reply

TRAIN = "LR = 0.1\nWARMUP = 5\n\n\ndef step(x):\n    y = x * LR\n    return y\n"
FILES = {"train.py": TRAIN, "lib/__init__.py": "WIDTH = 8\n", "data.txt": "fixed\n"}
FASTER = {**FILES, "train.py": TRAIN.replace("0.1", "0.2")}
HEADER = "--- a/train.py\n+++ b/train.py\n"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)


def block(old="LR = 0.1", new="LR = 0.2", marks=7):
    return f"{'<' * marks} SEARCH\n{old}\n{'=' * marks}\n{new}\n{'>' * marks} REPLACE\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode(errors="surrogateescape"))


def outcome(reply, files=FILES):
    """The files afterwards; or the refusal, having checked that it changed nothing."""
    with tempfile.TemporaryDirectory() as name:
        folder, refusal = Path(name), None
        write(folder, files)
        try:
            apply_reply(folder, reply, lambda path: path != "data.txt")
        except EditRefused as error:
            refusal = str(error)
        paths = [path for path in folder.rglob("*") if path.is_file()]
        after = {
            str(path.relative_to(folder)): path.read_bytes().decode(errors="surrogateescape")
            for path in paths
        }
    assert (after == files) == bool(refusal)
    return refusal or after


@pytest.mark.parametrize(
    "reply",
    [
        *(f"{name}\n{block()}" for name in ["**train.py**", "### `./train.py`:", "File: train.py", ""]),
        *(
            f"{name}\n{block()}"
            for name in ["1. **File:** `train.py`", "--- train.py ---", "In train.py, do:"]
        ),
        f"train.py\n{block(marks=4)}",
        f"train.py\n```python\n{block(marks=9)}```\nThat is all.",
        f"```python\ntrain.py\n{block()}```",
        f"train.py\n{block()}".replace("\n", "\r\n"),
        "train.py\n" + block("LR = 0.1  "),
        "train.py\n" + block("\nLR = 0.1", "\nLR = 0.2"),
        "train.py\n" + block("  LR = 0.1\n  WARMUP = 5", "  LR = 0.2\n  WARMUP = 5"),
        f"<think>\ntrain.py\n{block(new='LR = 9')}</think>train.py\n{block()}",
        f"train.py\n{block(new='LR = 9')}</think>\ntrain.py\n{block()}",
        f"{HEADER}@@ -40,9 +40,1 @@\n-LR = 0.1\n+LR = 0.2\n WARMUP = 5\n\nWhy:\n- it is faster\n",
        f"```diff\n{HEADER}@@ ... @@\n-LR = 0.1\n+LR = 0.2\n WARMUP = 5\n\n\n def step(x):\n```",
        "train.py\n```diff\n-LR = 0.1\n+LR = 0.2\n```",
        "  ```diff\n  --- train.py.orig\t2026-01-01\n  +++ train.py\n  @@ -1 +1 @@\n  -LR = 0.1\n  +LR = 0.2\n  ```",
        f"train.py\n\n```python\n{FASTER['train.py']}```\nFor instance:\n```python\nstep(1)\n```",
        f"~~~python title=train.py\n{FASTER['train.py']}~~~",
    ],
)
def test_the_form_is_forgiven(reply):
    assert outcome(reply) == FASTER


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("No edit here.\n```python\nLR = 0.2\n```", "holds no edit"),
        ("Change train.py to this:\n```python\nLR = 0.2\n```", "holds no edit"),
        ("train.py\n" + block("WARMUP = 50"), "2| WARMUP = 5"),
        ("train.py\n" + block("LR = 0"), "not in the file"),
        ("train.py\n" + block("LR"), "more than once, at lines 1, 6"),
        ("train.py\n" + block(new="LR = 0.1"), "real change"),
        ("train.py\n" + block("def step(x):\ny = x * LR"), "not in the file"),
        ("train.py\n" + block() + block("absent"), "Edit 2 of 2"),
        ("train.py\n" + block() + block()[:-10], "never closed"),
        ("train.py\n" + block() + "<<<<<<< SEA", "not part of a complete edit"),
        ("train.py\n" + block(new="a\n=======\nb"), "exactly one"),
        ("train.py\n" + block(old=""), "exists already"),
        ("trian.py\n" + block(), "editable files: lib/__init__.py, train.py"),
        ("train.py\n" + block() + "data.txt\n" + block("fixed"), "may not be edited"),
        ("train.py\n" + block() + "../out.py\n```\nx\n```", "not inside"),
        ("train.py\n" + block() + "train.py/x.py\n```\nx\n```", "cannot be written"),
        ("train.py\n" + block(new="LR = '\ud800'"), "not valid Unicode"),
        ("train.py\n```python\nLR = 0.2\n", "never closed"),
        ("train.py\n```python\nLR = 0.2\n# ... rest unchanged\n```", "left out"),
        ("train.py\n```python\n'''\n```\nexample\n```\n'''\n```", "longer one"),
        (f"```diff\n{HEADER}@@ -1 +1 @@\n-LR = 0.1\n+LR = 0.", "never closed"),
        (f"{HEADER}@@ -1,2 +1,2 @@\n-LR = 0.1\n", "middle of its last hunk"),
        (f"{HEADER}@@ -1,2 +1,3 @@\n+NEW = 1\n", "quotes no line"),
        ("diff --git a/x.bin b/x.bin\nindex 1..2\nGIT binary patch\n", "binary"),
        pytest.param("x" * 2_000_001, "longer than", id="too long"),
    ],
)
def test_the_meaning_is_strict(reply, said):
    assert said in outcome(reply)


def fence(text):
    return f"train.py\n```python\n{text}\n```\n"


@pytest.mark.parametrize(
    "reply",
    [
        f"train.py\n{block()}{fence('LR = 0.2')}",
        f"{block()}```python title=train.py\nLR = 0.2\n# ... rest unchanged\n```",
        f"{fence('LR = 0.1')}train.py\n{block()}",
        f"{fence('LR = 0.2')}train.py\n{block()}",
        f"{HEADER}@@ -1 +1 @@\n-LR = 0.1\n+LR = 0.2\n\n{fence('LR = 0.2')}",
        f"train.py\n{block()}" + fence(FASTER["train.py"].replace("WARMUP = 5\n", "")),
    ],
)
def test_an_excerpt_beside_an_edit_only_illustrates_it(reply):
    assert outcome(reply) == FASTER


@pytest.mark.parametrize(
    "reply",
    [
        fence("LR = 0.2"),
        fence(""),
        fence(FASTER["train.py"].removesuffix("    return y\n")),
        fence("def step(x):\n" + "    x += 1\n" * 9 + "    y = x * LR\n    return y"),
        fence("def added():\n" + "    print()\n" * 9),
        fence(FASTER["train.py"].replace("WARMUP = 5", "# ...")),
        f"train.py\n{block()}{fence('WARMUP = 9')}",
    ],
)
def test_an_excerpt_never_replaces_a_file(reply):
    assert "looks like an excerpt" in outcome(reply)


@pytest.mark.parametrize("text", ["LR = 0.2\n", "LR = 0.2\n# ... rest unchanged\nrun()\n"])
def test_a_tool_cannot_write_an_excerpt_over_a_file(tmp_path, text):
    write(tmp_path, FILES)
    with pytest.raises(EditRefused, match=r"excerpt|left out"):
        apply_edits(tmp_path, [Write("train.py", text)], lambda path: True)


def test_a_file_that_is_deleted_first_can_become_anything():
    assert outcome("DELETE train.py\n" + fence("LR = 0.2")) == {**FILES, "train.py": "LR = 0.2\n"}


@pytest.mark.parametrize(
    ("old", "new", "marks"),
    [
        ("Results\n=======\nslow", "Results\n=======\nfast", 7),
        ("Results\n=======", "Scores\n======", 7),
        ("=======\nslow", "=======\nfast", 7),
        ("slow", "slow\n\nMethods\n=======\nnone", 7),
        ("--- search\n>>> replace", ">>> replace\n--- search", 7),
        ("slow", block().strip(), 9),
    ],
)
def test_a_line_that_looks_like_a_marker_can_be_edited(old, new, marks):
    text = "Results\n=======\nslow\n--- search\n>>> replace\n"
    assert outcome("a.rst\n" + block(old, new, marks), {"a.rst": text}) == {"a.rst": text.replace(old, new)}


def test_a_misquoted_line_under_an_underline_is_not_taken_for_new_text():
    reply = block("Results\n=======\nsloow", "Results\n=======\nfast")
    assert "not in the file" in outcome(reply, {"a.rst": "Results\n=======\nslow\n"})


def test_the_nearest_lines_are_those_around_what_was_quoted_right():
    files = {"f.py": "".join(f"value_{number} = {number} * 3\n" for number in range(900))}
    assert "\n78| value_77 = 77 * 3" in outcome(block("value_77 = 78 * 3\nvalue_78 = 78 * 3"), files)


def test_one_reply_edits_creates_and_deletes():
    reply = f"train.py\n{block()}DELETE lib/__init__.py\nnew/a.py\n{block('', 'A = 1')}b.md\n````\n```\n````"
    expected = {"train.py": FASTER["train.py"], "data.txt": "fixed\n", "new/a.py": "A = 1\n", "b.md": "```\n"}
    assert outcome(reply) == expected


def test_an_indent_shift_carries_over_to_new_lines():
    after = outcome("train.py\n" + block("y = x * LR\nreturn y", "if x:\n    return LR\nreturn 0"))
    assert after["train.py"].endswith("(x):\n    if x:\n        return LR\n    return 0\n")


def test_a_context_line_that_lost_its_space_does_not_end_the_hunk():
    after = outcome(f"{HEADER}@@\n-LR = 0.1\n+LR = 0.2\nWARMUP = 5\n+DECAY = 1\n")
    assert after["train.py"].startswith("LR = 0.2\nWARMUP = 5\nDECAY = 1\n")


def test_bytes_outside_the_edit_are_kept():
    before = "\ufeffLR = 0.1\r\nA = 1  \r\n# caf\udce9\nB = 2"
    after = outcome(block("LR = 0.1\nA = 1", "LR = 0.2\nA = 1"), {"train.py": before})
    assert after == {"train.py": before.replace("0.1", "0.2")}


def test_a_thinking_tag_in_code_is_code():
    after = outcome("train.py\n" + block(new='LR = 0.1\nTAGS = """\n<think>\n</think>\n"""'))
    assert "<think>\n</think>" in after["train.py"]


def test_the_hypothesis_is_the_prose():
    reply = parse_reply(f"Sure!\n**Hypothesis:** Go\nfaster.\n**Expected change:** -1e-2 bits\n{block()}", [])
    assert (reply.hypothesis, reply.expected_change) == ("Go faster.", -0.01)
    assert parse_reply("Expected change: -25%", []).expected_change is None


@pytest.mark.parametrize("context", ["-U0", "-U3"])
def test_what_git_writes_is_read(tmp_path, context):
    body = "".join(f"line {number}\n" for number in range(20))
    before = {
        "same.py": "x\n" * 20,
        "old.py": body,
        "gone.py": "bye\n",
        "né w.py": "a\n-- b\nc",
        "m.py": "m\n",
    }
    after = {"same.py": "x\n" * 9 + "y\n" + "x\n" * 11, "new.py": body + "more\n", "né w.py": "a\nc\n"}
    after |= {"empty.py": "", "made.py": "no newline", "n.py": "m\n"}

    def git(*words):
        return subprocess.run(
            ["git", *words], cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    git("init", "-q")
    trees = []
    for files in (before, after):
        for path in tmp_path.glob("*.py"):
            path.unlink()
        write(tmp_path, files)
        git("add", "-A")
        trees.append(git("write-tree").strip())
    assert outcome(git("diff-tree", "-p", "-M", context, *trees), before) == after


LINES = ["a = 1", "a = 10", "    a = 1", "b = a", "", "-- x", "- item", "+ 1", "\tc", "é\f", "\\", "@@"]
lines = st.lists(st.sampled_from(LINES), min_size=1, max_size=12)
endings = st.sampled_from(["\n", "\r\n"])


def text_of(lines, ending="\n"):
    return "".join(line + ending for line in lines)


@seeded
@given(lines, lines, endings, st.integers(0, 3), st.booleans())
def test_any_true_diff_is_applied_exactly(old, new, ending, context, fenced):
    diff = text_of(difflib.unified_diff(old, new, "a/f.py", "b/f.py", n=context, lineterm=""))
    result = outcome(f"Why.\n```diff\n{diff}```\n" if fenced else diff, {"f.py": text_of(old, ending)})
    assert isinstance(result, str) if old == new else result == {"f.py": text_of(new, ending)}


@seeded
@given(lines, lines, lines, lines, endings, st.integers(4, 9))
def test_a_block_lands_where_it_matches_once_and_nowhere_else(above, old, new, below, ending, marks):
    whole = above + old + below
    reply = "f.py\n" + block("\n".join(old), "\n".join(new), marks)
    result = outcome(reply, {"f.py": text_of(whole, ending)})
    matches = sum(whole[at : at + len(old)] == old for at in range(len(whole)))
    if matches == 1 and old != new and any(old):
        assert result == {"f.py": text_of(above + new + below, ending)}
    else:
        assert isinstance(result, str)


@pytest.mark.parametrize(
    "reply",
    [
        "train.py\n" + block(),
        f"train.py\n```python\n{FASTER['train.py']}```",
        f"```diff\n{HEADER}@@ -1,2 +1,2 @@\n-LR = 0.1\n+LR = 0.2\n WARMUP = 5\n```",
    ],
)
def test_an_edit_cut_off_anywhere_is_never_half_applied(reply):
    results = [outcome(reply[:end]) for end in range(len(reply) + 1)]
    assert results[-1] == FASTER
    assert all(isinstance(result, str) or result == FASTER for result in results)


PIECES = [*block().splitlines(), *HEADER.splitlines(), "train.py", "data.txt", "../x.py", "```", "```diff"]
PIECES += ["@@ -1 +1 @@", "@@", "-LR = 0.1", "+x", "+++ /dev/null", "--- /dev/null", "diff --git a/x b/x"]
PIECES += ["<think>", "</think>", "DELETE train.py", "DELETE lib", "new file mode 1", "", block(), HEADER]


@seeded
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=14))
def test_any_text_is_applied_or_refused_and_spares_what_is_read_only(pieces):
    result = outcome("\n".join(pieces))
    assert isinstance(result, str) or result["data.txt"] == FILES["data.txt"]
