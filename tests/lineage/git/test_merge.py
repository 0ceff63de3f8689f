import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.histories import tree
from trialforge.changes import EXECUTABLE
from trialforge.lineage.git.merge import Conflict, merge, merge_text
from trialforge.lineage.git.repository import Repository

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
texts = st.lists(
    st.sampled_from([b"a\n", b"b\n", b"\n", b"X = 1\n", b"X = 2\r\n", b"c", b"\r"]), max_size=8
).map(b"".join)


@pytest.fixture
def merged(tmp_path):
    repository = Repository(tmp_path / "code.git")

    def run(*sides):
        result = merge(repository, *(tree(repository, files) for files in sides))
        return result if isinstance(result, Conflict) else repository.files(result)

    return run


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [
        ("A=1|B=1|C=1|", "A=2|B=1|C=2|", "A=1|B=2|C=1|", "A=2|B=2|C=2|"),
        ("A=1|B=1|", "A=2|B=2|", "A=2|B=1|", "A=2|B=2|"),
        ("A=1|B=1|", "A=2|N=0|B=1|", "A=2|B=3|", "A=2|N=0|B=3|"),
        ("A=1|B=1|", "B=1|", "A=1|B=2|", "B=2|"),
        ("A=1|B=1", "A=1|B=2", "A=1|B=1|C=1", "A=1|B=2|C=1"),
        ("A=1\r|B=1\r|", "A=2\r|B=1\r|", "A=1\r|B=2\r|", "A=2\r|B=2\r|"),
    ],
)
def test_edits_to_neighbouring_lines_merge(base, ours, theirs, expected):
    *sides, result = (text.replace("|", "\n").encode() for text in (base, ours, theirs, expected))
    assert merge_text(*sides) == result


def test_a_conflict_names_the_file_the_line_and_both_sides(merged):
    conflict = merged(*({"lib/a.py": f"A = 0\nLR = {value}\n"} for value in (1, 2, 3)))
    assert conflict.feedback == (
        "lib/a.py: the head and the edit differ at line 2.\n"
        "Before both:\n    LR = 1\nThe head has:\n    LR = 2\nThe edit has:\n    LR = 3"
    )


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "feedback"),
    [
        ({"a": "1\n"}, {"a": "1\nx\n"}, {"a": "1\ny\n"}, "after line 1"),
        ({"a": "1\n2\n3\n"}, {"a": "3\n"}, {"a": "1\nx\n2\n3\n"}, "lines 1 to 2"),
        ({"a": "1"}, {}, {"a": "2"}, "the head deleted"),
        ({}, {"a": "1"}, {"a": "2"}, "The edit has:\n    2"),
        ({}, {"a": "1"}, {"a/b": "2"}, "a: is a file on one side"),
        ({"a": "\0\n1\n"}, {"a": "\0x\n1\n"}, {"a": "\0\n2\n"}, "not text"),
    ],
)
def test_edits_that_exclude_each_other_conflict(merged, base, ours, theirs, feedback):
    assert feedback in merged(base, ours, theirs).feedback


def test_new_and_deleted_files_of_both_sides_carry_over(merged):
    assert merged({"a": "", "b": ""}, {"b": "", "c": "1"}, {"a": "", "d": "2"}) == {"c": b"1", "d": b"2"}


def test_a_changed_mode_merges_with_a_changed_text(tmp_path):
    repository = Repository(tmp_path / "code.git")
    base, theirs = tree(repository, {"a": "1"}), tree(repository, {"a": "2"})
    ours = repository.objects.write_tree(
        {"a": repository.objects.entries(base)["a"]._replace(mode=EXECUTABLE)}
    )
    [change] = repository.changes(base, merge(repository, base, ours, theirs))
    assert (change.after, change.mode) == (b"2", EXECUTABLE)


def test_edits_to_a_long_file_of_repeated_lines_merge():
    def table(*changed):
        return b"".join(b"x\n" if row in changed else b"%d\n" % (row % 150) for row in range(30_000))

    assert merge_text(table(), table(5, 29_000), table(6, 20_000)) == table(5, 6, 20_000, 29_000)


def test_one_keep_can_be_left_out_of_the_head(merged):
    parent, keep, head = ({"a": f"A = {a}\nB = {b}\n"} for a, b in [(1, 1), (2, 1), (2, 2)])
    assert merged(keep, head, parent) == {"a": b"A = 1\nB = 2\n"}


@seeded
@given(texts, texts)
def test_an_edit_made_by_one_side_or_by_both_is_the_result(base, edit):
    assert (
        merge_text(base, edit, base) == merge_text(base, base, edit) == merge_text(base, edit, edit) == edit
    )


@seeded
@given(texts, texts, texts)
def test_the_order_of_the_sides_does_not_matter(base, ours, theirs):
    one, other = merge_text(base, ours, theirs), merge_text(base, theirs, ours)
    assert one == other or (isinstance(one, Conflict) and isinstance(other, Conflict))


@seeded
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=12))
def test_constants_merge_unless_one_is_set_two_ways(pairs):
    def block(values):
        return b"".join(b"C%d = %d\n" % each for each in enumerate(values))

    result = merge_text(block(0 for _ in pairs), *map(block, zip(*pairs, strict=True)))
    if any({a, b} == {1, 2} for a, b in pairs):
        assert isinstance(result, Conflict)
    else:
        assert result == block(a or b for a, b in pairs)
