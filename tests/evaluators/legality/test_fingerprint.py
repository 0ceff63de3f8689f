import pytest

from trialforge.evaluators.legality.fingerprint import fingerprint


def alike(path, one, other):
    return fingerprint({path: one.encode()}) == fingerprint({path: other.encode()})


@pytest.mark.parametrize(
    ("path", "one", "other"),
    [
        ("a.py", "x = f(1, 'a')\n", '\ufeff# why\r\nx = f(\r\n  1,\r\n  u"a",\r\n)  # so\r\n'),
        ("a.py", "def f():\n    pass", '"""Module."""\ndef f():\n\t"""Function."""'),
        ("a.py", "LR = 0.001", "LR = 1e-3"),
        ("a.py", "x = " + "1+" * 400 + "1", "x=" + "1 + " * 400 + "1"),
        ("a.json", '{"a":[1,2]}', '{\n "a": [1, 2]\n}\n'),
        ("a.yaml", "a: [1, 2]", "# why\na:\n  - 1\n  - 2\n"),
        ("a.toml", "a=1", "a = 1  # why\n"),
    ],
    ids=lambda text: text[:20],
)
def test_comments_and_layout_make_no_new_code(path, one, other):
    assert alike(path, one, other)


@pytest.mark.parametrize(
    ("path", "one", "other"),
    [
        ("a.py", "x = 1", "x = 1.0"),
        ("a.py", "x = 0", "x = False"),
        ("a.py", "x = None", "x = ''"),
        ("a.py", "x = 'a # b'", "x = 'a # c'"),
        ("a.py", "x[1:]", "x[:1]"),
        ("a.py", "def f(*, a=1, b): ...", "def f(*, a, b=1): ..."),
        ("a.py", "if a:\n  b\n  c", "if a:\n  b\nc"),
        ("a.py", '"--lr [default: 1]"\nrun(__doc__)', '"--lr [default: 2]"\nrun(__doc__)'),
        ("a.py", "x = 0x" + "f" * 9000, "x = 0x" + "e" * 9000),
        ("a.py", "broken(", "broken(("),
        ("a.py", "(" * 9000, "\0"),
        ("a.yaml", "a: 1", "a: '1'"),
        ("a.json", '{"a": 1, "b": 2}', '{"b": 2, "a": 1}'),
        ("prompt.txt", "# Be brief", "# Be  brief"),
    ],
    ids=lambda text: text[:20],
)
def test_whatever_could_run_differently_is_new_code(path, one, other):
    assert not alike(path, one, other)


def test_the_names_of_files_count_and_their_order_does_not():
    assert fingerprint({"a": b"1", "b": b"2"}) == fingerprint({"b": b"2", "a": b"1"})
    assert fingerprint({"a": b"1", "b": b"2"}) != fingerprint({"a": b"2", "b": b"1"})


def test_a_stored_fingerprint_holds_in_every_version_of_python():
    source = b"class A:\n  async def f(self, x=1, *, y):\n    return f'{x!r:>{y}} a' 'b', f'{x=}', [*x][1:]\n"
    assert fingerprint({"a.py": source})[:16] == "726a68a5d8956a63"
