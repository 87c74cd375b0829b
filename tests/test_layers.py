"""The rules of docs/architecture.md."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import spark_eval as se
from spark_eval.tasks.task import task_names

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "spark_eval"
LAYERS = re.findall(r"^\| `(\w+)/` \|", (ROOT / "docs/architecture.md").read_text(), re.M)
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in PACKAGE.rglob("*.py")
}


def imported_by(tree):
    """Every module that is imported, inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield whole if whole in MODULES else node.module


IMPORTS = {(module, imported) for module, tree in MODULES.items() for imported in imported_by(tree)}
OWN_IMPORTS = {(module, imported) for module, imported in IMPORTS if imported in MODULES}


def layer_of(module):
    return module.split(".")[1] if "." in module else ""


def depth(module):
    """The public names stand right below the command line, which calls them. The version is lowest."""
    return {"": 0.5, "version": len(LAYERS)}.get(layer_of(module)) or LAYERS.index(layer_of(module))


def test_every_package_is_a_layer_with_tests_of_its_own():
    assert {layer_of(module) for module in MODULES} == {*LAYERS, "", "version"}
    assert [layer for layer in LAYERS if not list((ROOT / "tests" / layer).rglob("test_*.py"))] == []


def test_imports_point_only_downward():
    assert [(module, imported) for module, imported in OWN_IMPORTS if depth(imported) < depth(module)] == []


def test_no_modules_import_each_other_in_a_circle():
    order = graphlib.TopologicalSorter()
    for module, imported in OWN_IMPORTS:
        order.add(module, imported)
    assert "spark_eval.evaluation.evaluate" in order.static_order()  # which raises for a circle


@pytest.mark.parametrize("layer", LAYERS[LAYERS.index("workers") :])
def test_the_workers_and_the_layers_below_need_no_pyspark(layer):
    reached = {module for module in MODULES if layer_of(module) == layer}
    while more := {imported for module, imported in IMPORTS if module in reached} - reached:
        reached |= more
    assert "numpy" in reached
    assert [module for module in reached if module.startswith(("pyspark", "py4j"))] == []


def test_only_the_command_line_reads_configs():
    assert {
        layer_of(module) for module, imported in IMPORTS if imported.startswith(("pydantic", "yaml"))
    } == {"cli"}


def test_no_test_imports_a_benchmark():
    trees = {path: ast.parse(path.read_text()) for path in (ROOT / "tests").rglob("*.py")}
    assert [
        name for name, tree in trees.items() if any(m.startswith("benchmarks") for m in imported_by(tree))
    ] == []


def test_only_a_tasks_own_module_has_its_name():
    found = {
        (".".join(module.split(".")[:3]) if layer_of(module) == "tasks" else module, node.value)
        for module, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and node.value in task_names()
    }
    not_about_the_task = {
        *(("spark_eval.metrics.registry", name) for name in task_names()),  # groups of metrics
        ("spark_eval.decisions.thresholds.tune", "binary"),  # the default of a keyword
        ("spark_eval.cli.commands.demo", "binary"),  # the demo's config
        ("spark_eval.spark.metadata", "binary"),  # Spark ML's kind of attribute
    }
    # Spark's type of that name.
    found = {(module, name) for module, name in found if (layer_of(module), name) != ("readers", "binary")}
    assert found - not_about_the_task == {(f"spark_eval.tasks.{name}", name) for name in task_names()}


def test_each_class_has_a_name_of_its_own():
    names = Counter(
        node.name for tree in MODULES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_only_the_dataframe_api_is_used():
    forbidden = {
        "rdd",
        "sparkContext",
        "_jvm",
        "_jdf",
        "cache",
        "persist",
        "checkpoint",
        "localCheckpoint",
        "observe",
    }
    used = [
        (module, node.attr)
        for module, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and node.attr in forbidden
        and getattr(node.value, "id", "") != "functools"
    ]
    assert used == []


def test_no_module_shadows_an_exported_name():
    assert {layer_of(module) for module in MODULES} & set(se.__all__) == set()


def test_importing_needs_none_of_the_job_layers_dependencies():
    code = "import sys, spark_eval; print(*sys.modules)"
    loaded = set(
        subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, check=True
        ).stdout.split()
    )
    assert "spark_eval" in loaded
    of_jobs = {
        "pydantic",
        "yaml",
        "jinja2",
        "matplotlib",
        "sklearn",
        "mlflow",
        "openpyxl",
        "charset_normalizer",
    }
    assert loaded & of_jobs == set()
