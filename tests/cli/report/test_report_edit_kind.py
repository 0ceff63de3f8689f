import difflib

import pytest

from trialforge.state.edit_kind import edit_kind


def diff(before, after, path="train.py"):
    old = "/dev/null" if before is None else f"a/{path}"
    lines = difflib.unified_diff(
        (before or "").splitlines(), after.splitlines(), old, f"b/{path}", lineterm=""
    )
    return "\n".join([f"diff --git a/{path} b/{path}", *lines, ""])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("LR = 0.1", "LR = 3e-4  # gentler"),
        ("BIAS = 0.5", "BIAS = -0.5"),
        ("opt = Adam(lr=1, name='a # b', fused=False)", "opt = Adam(lr=2, name='a # c', fused=True)"),
        ("WIDTHS = [64, 64]", "WIDTHS = [\n    32,\n    64,\n    128,\n]"),
        ("BATCH = 1024", "BATCH = 2**11"),
        ("CLIP = None", "CLIP = 1.0"),
    ],
)
def test_an_edit_of_literal_values_is_constants_only(before, after):
    assert edit_kind(diff(before, after)) == "constants only"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y = relu(x)", "y = gelu(x)"),
        ("y = x + 1", "y = x - 1"),
        ("y = layer1(x)", "y = layer2(x)"),
        ("y = f(1)", "y = f(1, 2)"),
        ("y = f(x)", "y = f(x) // 2"),
        ("for x in xs:\n    add(x)\nstep()", "for x in xs:\n    add(x)\n    step()"),
        ("def old(x):\n    return x", "def renamed(x):\n    return x"),
        ("y = 1\nlog(y)", "y = 1"),
        ("y = (a\n-- b)", "y = (a\n++ b)"),
    ],
)
def test_any_other_change_of_existing_code_is_program_logic(before, after):
    assert edit_kind(diff(before, after)) == "program logic"


def test_a_new_function_or_source_file_is_new_code():
    assert edit_kind(diff("LR = 1", "LR = 2\ndef warm_up(step):\n    return step")) == "new code"
    assert edit_kind(diff(None, "import os\nprint(os.name)", "extra.py")) == "new code"


def test_a_function_moved_between_files_is_not_new():
    function = "def f(x):\n    return x\n"
    moved = diff(f"A = 1\n{function}", "A = 1\n") + diff("B = 1\n", f"B = 1\n{function}", "model.py")
    assert edit_kind(moved) == "program logic"


def test_comments_layout_and_prose_are_no_code():
    assert edit_kind(diff("y = f(a, b)", "# def faster\ny = f(\n    a,\n    b\n)")) == "no code"
    assert edit_kind(diff('"""Trains."""\nA = 1', '"""Trains a class\nof models."""\nA = 1')) == "no code"
    assert edit_kind(diff("int a = 1;", "int a = 1; // one", "kernel.cu")) == "no code"
    assert edit_kind(diff(None, "A new class of ideas.", "NOTES.md")) == "no code"


def test_an_edit_is_of_the_highest_kind_among_its_files():
    settings = diff("optimizer: adam", "optimizer: muon", "config.yaml")
    assert edit_kind(settings) == "constants only"
    assert edit_kind(settings + diff("y = a", "y = b")) == "program logic"


def test_no_diff_has_no_kind():
    assert edit_kind("") is None
    assert edit_kind("diff --git a/w.bin b/w.bin\nBinary files a/w.bin and b/w.bin differ\n") is None
