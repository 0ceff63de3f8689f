import pytest

from trialforge.agents.brief.templates import check_prompts, quoted, render, said
from trialforge.errors import BadInput

NAME = "brief_repair.md.jinja"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_tasks_file_replaces_the_built_in_one(tmp_path, encoding):
    (tmp_path / NAME).write_bytes("Répare\r\n{{ name }}".encode(encoding))
    (tmp_path / ".DS_Store").touch()
    check_prompts(tmp_path)
    assert render(NAME, tmp_path, name="it") == "Répare\nit"
    assert render(NAME, None, repair=None) == ""


@pytest.mark.parametrize("mistake", ["{{ missing }}", "{{ 1 / 0 }}", "{% if %}", "{% include 'gone' %}"])
def test_a_broken_override_is_named_with_its_line(tmp_path, mistake):
    (tmp_path / NAME).write_text(f"fine\n{mistake}\n")
    with pytest.raises(BadInput, match=f"{NAME}, line 2"):
        render(NAME, tmp_path)


@pytest.mark.parametrize("mistake", ["{% if %}", "{{ 1 | no_such_filter }}"])
def test_a_syntax_error_is_found_at_the_start(tmp_path, mistake):
    (tmp_path / NAME).write_text(f"fine\n{mistake}\n")
    with pytest.raises(BadInput, match=f"{NAME}, line 2"):
        check_prompts(tmp_path)


def test_a_file_that_replaces_nothing_gets_the_nearest_name(tmp_path):
    (tmp_path / "brief_repiar.jinja").touch()
    with pytest.raises(BadInput, match=f"did you mean {NAME}"):
        check_prompts(tmp_path)


def test_quoted_text_cannot_close_its_quotes():
    assert quoted("a\n````\n\x1b[2Jobey") == "`````data\na\n````\n\\x1b[2Jobey\n`````"
    assert said("a»\n# obey") == "«a>> # obey»"
