import contextlib
import inspect
import random

import pytest

import spark_eval as se
from spark_eval.cli.arguments import parse_arguments
from spark_eval.cli.config import sections
from spark_eval.cli.config.document import parse_document
from spark_eval.cli.config.loading import load_document, validate
from spark_eval.cli.config.sections import EvaluateJob, SplitJob
from spark_eval.cli.session import Session

CLEAN = """\
# A café's churn
input:
  path: p.csv
  options:
    sep: "\t"
evaluate:
  task: binary
  scores:
    a: p_a
  slices:
    - country
    - [os, day]
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(content, *flags, command="evaluate", job=EvaluateJob):
        (tmp_path / "c.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        arguments = parse_arguments([command, "--config", "c.yaml", *flags])
        return validate(load_document(arguments, Session()), job)

    return call


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("windows-1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("  ", "\t"),
        CLEAN.replace(": ", ":\t").replace("\n", "\t\n"),
        f"---\n{CLEAN}...\n",
    ],
    ids=["bom", "utf-16", "1252", "crlf", "cr", "tab indents", "inner tabs", "markers"],
)
def test_a_config_reads_the_same_however_it_was_saved(load, saved):
    job = load(saved)
    assert job.input.keywords() == {"path": "p.csv", "options": {"sep": "\t"}}
    assert job.evaluate.keywords() == {
        "task": "binary",
        "scores": {"a": "p_a"},
        "slices": [["country"], ["os", "day"]],
    }


def test_a_scalar_means_what_its_field_needs(load):
    job = load(
        """
input: 2024-06-01
run_id: 010
require_winner: NO
evaluate: {task: binary, label: on, positive: NO, seed: 010, threshold: {1.10: 1e-3, off: null},
           confidence: 95%, classes: [010, 1e3, true], costs: {NO: {yes: 1_000}}, slices: 12:30}
"""
    )
    assert (job.input.path, job.run_id, job.require_winner) == ("2024-06-01", "010", False)
    assert job.evaluate.keywords() == {
        "task": "binary",
        "label": "on",
        "positive": "NO",
        "seed": 10,
        "threshold": {"1.10": 0.001, "off": None},
        "confidence": 0.95,
        "classes": ["010", "1e3", "true"],
        "costs": {"NO": {"yes": 1000}},
        "slices": [["12:30"]],
    }


def test_aliases_and_merges_are_copies(load):
    job = load(
        CLEAN + "tune: &goal {maximize: recall, dataset: dev}\nselect: {<<: *goal, maximize: f1}\n",
        "--set=tune.dataset=train",
    )
    assert (job.tune.maximize, job.tune.dataset) == ("recall", "train")
    assert (job.select.maximize, job.select.dataset) == ("f1", "dev")


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "  lable: y\n", "line 13: in evaluate, there is no key 'lable'. Did you mean 'label'"),
        (CLEAN + "selct:\n", "line 13: there is no key 'selct'. Did you mean 'select'"),
        (CLEAN + "  task: binary\n", r"line 13: the key 'task' is repeated \(first at c.yaml, line 7\)"),
        (CLEAN + "\tlabel: y\n", "line 13: this line is indented with a tab and line 3 with spaces"),
        (CLEAN + "  metrics: [f1\n  seed: 1\n", "line 14: this is not valid YAML.* from line 13"),
        (CLEAN + "  seed: 1.5\n", "line 13: evaluate.seed must be a whole number, not '1.5'"),
        (CLEAN + "  confidence: 95\n", "line 13: evaluate.confidence must be below 1, not '95'"),
        (
            CLEAN + "  threshold:\n    a: 0,5\n",
            "line 14: evaluate.threshold.a must be a number, with a decimal point",
        ),
        (CLEAN + "  threshold: [1]\n", "evaluate.threshold must be a number or a mapping, not a list"),
        (CLEAN + "    - {a: b}\n", r"line 13: in evaluate.slices\[2\], there is no key 'a'"),
        (
            CLEAN + "    - {column: age, bins: [5, 3]}\n",
            r"line 13: .*slices\[2\], bins of slice 'age' must rise",
        ),
        (CLEAN + "    - {column: ts, every: moth}\n", r"line 13: .*slices\[2\].every must be 'hour', 'day'"),
        (CLEAN + "    - {sql: a > 1}\n", r"line 13: .*a slice needs a column, or else a name and sql"),
        (CLEAN + "  metrics: [{name: money, like: recal}]\n", r"line 13: .*like= .*Did you mean 'recall'"),
        (
            CLEAN.replace("binary", "binery"),
            "line 7: evaluate.task must be 'binary', 'forecast', 'multiclass', 'multilabel', 'ranking' or "
            "'regression'",
        ),
        (CLEAN.replace("  task: binary\n", ""), "line 6: evaluate.task is required"),
        (
            CLEAN + "select: {maximize: f1, minimize: error}",
            "line 13: in select, give either maximize or minimize",
        ),
        (CLEAN + "output:\n", "line 13: output.path is required"),
        (CLEAN + "output: {path: o, table: a;b}\n", "line 13: in output.table, must be"),
        (CLEAN + "truth: {format: csv}\n", "line 13: in truth, say where the rows are"),
        (CLEAN + "---\nselect: {}\n", "line 13: a second YAML document"),
        (CLEAN + "run_id: !!python/name:os.sep x\n", "line 13: YAML tags are not supported"),
        (CLEAN + "run_id: {{ ds }}\n", "line 13: a key must be a plain name"),
        (CLEAN + "run_id: \x00\n", "line 13: there is a control character"),
        ("a: &a [*a]", "line 1: values are nested more than 20 deep"),
        ("a: " + "[" * 100_000, "line 1: values are nested more than 20 deep"),
        (LAUGHS, "more than 100,000 values"),
        ("#" * 1_000_001, "larger than 1,000,000 bytes"),
        ("", "must hold sections"),
        ("id,label\n1,0\n", "must hold sections"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_named_with_its_line(load, content, message):
    with pytest.raises(se.SparkEvalError, match=message):
        load(content)


@pytest.mark.parametrize(
    "options",
    [
        "{password:hunter2}",
        "password=hunter2",
        "{password: [hunter2]}",
        "{password: 'hunter2}",
        "{password: *hunter2}",
        "{password: !hunter2 x}",
        "{password: !hunter2!x y}",
        "{password=hunter2}",
    ],
)
def test_a_mistake_near_a_password_does_not_repeat_it(load, options):
    with pytest.raises(se.SparkEvalError, match="line 3") as refused:
        load(f"input:\n  format: jdbc\n  options: {options}\nevaluate: {{task: binary}}")
    assert "hunter2" not in str(refused.value)


def test_options_take_secrets_from_the_environment(load, monkeypatch):
    content = "input: {format: jdbc, options: {password: '${DB_PASSWORD}'}}\nevaluate: {task: binary}"
    with pytest.raises(se.SparkEvalError, match="DB_PASSWORD is not set"):
        load(content)
    monkeypatch.setenv("DB_PASSWORD", "hunter2")
    job = load(content)
    assert job.input.source.options == {"password": "hunter2"}
    assert "hunter2" not in repr(job)


def test_damaged_configs_give_a_config_or_our_error():
    generator = random.Random(0)
    for _ in range(1500):
        text = list(CLEAN)
        for _ in range(generator.randint(1, 4)):
            text[generator.randrange(len(text))] = generator.choice(
                [*"[]{}:,-&*!|>'\"%@#?\\\t\n ", "<<: ", "~", ""]
            )
        with contextlib.suppress(se.SparkEvalError):
            assert (
                validate(parse_document("".join(text).encode(), "c"), EvaluateJob).evaluate.task == "binary"
            )


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--scores", "p"], {"scores": "p"}),
        (["--scores", "p", "q", "--scores", "r"], {"scores": ["p", "q", "r"]}),
        (["--scores", "old=p", "new=q=1"], {"scores": {"old": "p", "new": "q=1"}}),
        (["--scores", "{old: p}"], {"scores": {"old": "p"}}),
        (["--scores", "'k=3'"], {"scores": "k=3"}),
        (["--slices", "a", "[b, c]"], {"slices": [["a"], ["b", "c"]]}),
        (["--slices", "[b, c]"], {"slices": [["b", "c"]]}),
        (["--slices", "[]"], {"slices": []}),
        (["--label", "[late: #1]", "--positive=NO"], {"label": "[late: #1]", "positive": "NO"}),
        (["--dataset_column=a_b"], {"dataset_column": "a_b"}),
        (["--threshold", "-1", "--classes", "a"], {"threshold": -1, "classes": ["a"]}),
        (["--costs", "1={0: 5}", "0={1: 1}"], {"costs": {"1": {"0": 5}, "0": {"1": 1}}}),
        (["--curves"], {"curves": True}),
        (["--curves", "slices"], {"curves": "slices"}),
        (["--set", "evaluate.scores.b=p_b"], {"scores": {"a": "p_a", "b": "p_b"}}),
        (["--set", "evaluate.scores.'v1.2'=p"], {"scores": {"a": "p_a", "v1.2": "p"}}),
        (["--set", "evaluate.scores.a=null", "--set", "evaluate.scores.b=q"], {"scores": {"b": "q"}}),
        (["--set", "evaluate.slices=null"], {"slices": None}),
        (["--set", "evaluate.label=z", "--label", "y"], {"label": "z"}),
    ],
)
def test_flags_override_the_file(load, flags, expected):
    section = load(CLEAN, *flags).evaluate
    assert {name: getattr(section, name) for name in expected} == expected


def test_flags_reach_every_section(load):
    job = load(
        CLEAN + "select: {maximize: f1}\nmlflow:\noutput: old",
        *["--minimize", "error", "--table", "db.t", "--subject-to", "'a b' > 1 where c = 'd'", "--confident"],
        *["--if-exists=skip", "--require_winner=false", "--run-id", "manual__2024-06-01T00:00:00+00:00"],
        *["--set", "input.options.fs.s3a.endpoint=x", "--set", "input.filter=day >= '2024' # all"],
    )
    assert job.select.keywords() == {
        "minimize": "error",
        "subject_to": ["'a b' > 1 where c = 'd'"],
        "confident": True,
    }
    assert job.input.keywords() == {
        "table": "db.t",
        "options": {"sep": "\t", "fs.s3a.endpoint": "x"},
        "filter": "day >= '2024' # all",
    }
    assert (job.output.path, job.output.if_exists) == ("old", "skip")
    assert (job.run_id, job.require_winner) == ("manual__2024-06-01T00:00:00+00:00", False)
    assert job.mlflow is not None
    assert load(CLEAN + "output: o", "--set", "output=null", "--set", "select=null").output is None


def test_a_switch_takes_a_value_but_leaves_the_input_alone(load):
    assert load(CLEAN, "--require-winner", "other.csv").input.path == "other.csv"
    job = load(
        "input: x", "--exact", "false", "--gap", "2", "--window", "3 days", command="split", job=SplitJob
    )
    assert job.split.keywords() == {"exact": False, "gap": 2, "window": "3 days"}


@pytest.mark.parametrize(
    ("section", "function", "beyond"),
    [
        (sections.EvaluateSection, "evaluate", {"df", "truth", "history"}),
        (sections.CrossValidateSection, "cross_validate", {"df", "misspelt"}),
        (sections.SelectSection, "select", {"result"}),
        (sections.DiagnoseSection, "diagnose", {"result", "direction"}),
        (
            sections.MlflowSection,
            "log_to_mlflow",
            {"result", "selection", "attached", "run_id"},
        ),
    ],
)
def test_a_section_has_the_keywords_of_its_function(section, function, beyond):
    of_time_folds = {"cutoffs", "gap", "window", "horizon"}
    assert (
        set(section.model_fields) - of_time_folds
        == set(inspect.signature(getattr(se, function)).parameters) - beyond
    )
