"""The rules of docs/architecture.md."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import spark_eval as se

PACKAGE = Path(se.__file__).parent
LAYERS = re.findall(r"^\| `(\w+)` \|", (Path(__file__).parents[1] / "docs/architecture.md").read_text(), re.M)
SOURCES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def depth(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def imported_layers(node):
    if isinstance(node, ast.ImportFrom):
        names = [f"{node.module}.{alias.name}" for alias in node.names]
    else:
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
    return [name.split(".")[1] for name in names if name.startswith("spark_eval.")]


def test_every_package_is_a_layer():
    assert {path.parts[0] for path in SOURCES if len(path.parts) > 1} == set(LAYERS)


def test_imports_point_only_downward():
    upward = [
        (str(path), layer)
        for path, tree in SOURCES.items()
        if path.parts[0] not in ("__init__.py", "__main__.py")
        for node in ast.walk(tree)
        for layer in imported_layers(node)
        if depth(layer) < depth(path.parts[0]) and not (layer == "reporting" and node not in tree.body)
    ]
    assert upward == []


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
        (str(path), node.attr)
        for path, tree in SOURCES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and node.attr in forbidden
        and getattr(node.value, "id", "") != "functools"
    ]
    assert used == []


def test_no_module_shadows_an_exported_name():
    assert {path.parts[0].removesuffix(".py") for path in SOURCES} & set(se.__all__) == set()


def test_importing_needs_none_of_the_job_layers_dependencies():
    code = "import sys, spark_eval; print(*sys.modules)"
    loaded = set(
        subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, check=True
        ).stdout.split()
    )
    assert "spark_eval" in loaded
    assert loaded & {"pydantic", "yaml", "jinja2", "matplotlib", "sklearn", "mlflow", "openpyxl"} == set()
