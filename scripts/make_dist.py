"""Build dist/: the wheel, a wheel for Databricks, and the zip for spark-submit's --py-files.

Usage: python scripts/make_dist.py [FOLDER]
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def build_wheel(project: Path, folder: Path) -> None:
    for stale in folder.glob("spark_eval-*.whl"):
        stale.unlink()
    command = [sys.executable, "-m", "build", "--wheel", "--outdir", str(folder), str(project)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)


def drop_pyspark(pyproject: Path) -> None:
    """Databricks brings its own PySpark, and installing another breaks serverless compute."""
    text, found = re.subn(r'(?m)^ *"pyspark\b[^"]*",\n', "", pyproject.read_text(encoding="utf-8"))
    if found != 1:
        sys.exit(f"Expected pyspark on one line of its own in pyproject.toml, but found {found}.")
    pyproject.write_text(text, encoding="utf-8")


def main(dist: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        project = Path(temporary)
        shutil.copytree(
            ROOT / "spark_eval", project / "spark_eval", ignore=shutil.ignore_patterns("__pycache__")
        )
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, project)
        build_wheel(project, dist)
        shutil.make_archive(str(dist / "spark_eval"), "zip", project, "spark_eval")
        drop_pyspark(project / "pyproject.toml")
        build_wheel(project, dist / "databricks")
    for built in [dist / "spark_eval.zip", *sorted(dist.rglob("spark_eval-*.whl"))]:
        print(built)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "dist")
