import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from trialforge import api
from trialforge.config.load import bundled_tasks, task_schema
from trialforge.config.task import Task
from trialforge.units import parse_duration, parse_size

DOCS = Path(__file__).parents[3] / "docs"
MINIMAL = """\
name: digits
goal: Lower the error.
recipe: recipe/
metric: {name: error, direction: minimize}
stages:
  run:
    command: python train.py
  score:
    command: python score.py
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "recipe").mkdir()

    def load(text, encoding="utf-8"):
        (tmp_path / "task.yaml").write_bytes(text.encode(encoding))
        return api.load_task(tmp_path)

    return load


def test_the_required_keys_are_enough_and_paths_follow_the_file(load, tmp_path):
    task = load(MINIMAL)
    assert (task.version, task.recipe, task.stages.run.timeout) == (1, tmp_path / "recipe", 3600)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (MINIMAL.replace("\n", "\r\n"), "utf-8-sig"),
        (MINIMAL, "utf-16"),
        ("```yaml\n" + MINIMAL.replace(": ", ":\xa0").replace("  ", "\xa0\xa0") + "```\n", "utf-8"),
        (f"# A title\n\n---\n{MINIMAL}\nbudget:\n  # trials: 5\n", "utf-8"),
        (MINIMAL.replace("minimize", "Minimize"), "utf-8"),
        (MINIMAL.replace("goal:", "Goal:").replace("command:", "COMMAND:"), "utf-8"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, text, encoding):
    assert load(text, encoding) == load(MINIMAL)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL + "budjet: {trials: 5}", r"line 10: budjet: unknown key; did you mean `budget`\?$"),
        (
            MINIMAL.replace("    command: python train", "    comand: x"),
            r"line 7: stages.run.comand: .*`command`\?$",
        ),
        (
            MINIMAL + "specialists:\n- {name: a, kind: llm, focuss: x}",
            r"line 11: specialists.0.focuss: .*`focus`\?$",
        ),
        (
            MINIMAL + "specialists:\n- {name: a, kind: agent}",
            r"line 11: .*llm, tuner, command, or an import path",
        ),
        (MINIMAL + "    data: {dev: recipe, tset: recipe}", r"line 10: stages.score.data.tset: .*`test`\?$"),
        (
            MINIMAL + "    data: nowhere",
            r"line 10: stages.score.data: \S+nowhere does not exist; create it[^\n]*$",
        ),
        (MINIMAL + "    timeout: soon", r"line 10: stages.score.timeout: 'soon' is not a duration; write"),
        (MINIMAL + "gates: {accuracy: 0.9}", r"line 10: gates.accuracy: .* such as \">= 0.96\""),
        (MINIMAL + "name: again", r"line 10: `name` is already on line 1"),
        (MINIMAL + "version: 2", r"line 10: version: .*upgrade"),
        (MINIMAL + "editable: [*.py]", r"line 10: this is not YAML .* quotes"),
        (
            MINIMAL + "    pattern: '(x)'",
            r"line 8: stages.score: `pattern` runs nothing, so remove `command`",
        ),
        (MINIMAL + "noise: .nan", r"line 10: noise: should be a finite number"),
        (MINIMAL.replace("goal: Lower the error.\n", ""), r"goal: this key is required"),
        (MINIMAL.replace("recipe/", "task.yaml"), r"line 3: recipe: name the folder"),
        ("", r"line 1: a task file is a list of keys"),
        (MINIMAL + "env: &a {X: *a}", r"not a YAML file"),
        ("#" * 2_000_000, r"larger than the limit"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_named_with_its_place_and_cure(load, text, message):
    with pytest.raises(api.BadInput, match=r"task\.yaml.*" + message):
        load(text)


def test_an_unknown_task_lists_the_bundled_ones():
    with pytest.raises(api.BadInput, match="golf"):
        api.load_task("gulf")


def test_durations_and_sizes_read_as_documented():
    assert [parse_duration(text) for text in (90, "90s", "5m", "8 H", "1h30m", "0.5")] == [
        90,
        90,
        300,
        28800,
        5400,
        0.5,
    ]
    assert [parse_size(text) for text in (16, "16MB", "16MiB", "1.5 gb")] == [
        16,
        16 * 10**6,
        16 * 2**20,
        15 * 10**8,
    ]
    for wrong in (0, -1, "1,5h", "5 5", True, "inf", "1e999"):
        with pytest.raises(ValueError, match="not a duration"):
            parse_duration(wrong)


@pytest.mark.parametrize("name", bundled_tasks())
def test_the_schema_for_editors_accepts_each_bundled_task_and_no_unknown_key(name):
    document = yaml.safe_load(bundled_tasks()[name].read_text())
    jsonschema.validate(document, task_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document | {"budjet": 1}, task_schema())


def test_the_published_schema_is_current():
    published = json.loads((DOCS / "task.schema.json").read_text())
    assert published == task_schema(), "run: trialforge schema > docs/task.schema.json"


def test_the_reference_names_every_key():
    reference, schema = (DOCS / "task-file.md").read_text(), Task.model_json_schema()
    sections = [schema, *(section for name, section in schema["$defs"].items() if name != "Gate")]
    keys = {key for section in sections for key in section.get("properties", ())}
    assert [key for key in sorted(keys) if not re.search(rf"`[^`\n]*\b{key}\b[^`\n]*`", reference)] == []
