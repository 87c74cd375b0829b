"""Cross-validate estimators and choose one.

spark-submit --py-files dist/spark_eval.zip jobs/cross_validate.py --config conf/flights_cross_validate.yaml
"""

import sys

try:
    from spark_eval.cli.main import main
except ModuleNotFoundError as error:
    fix = "pip install spark-eval's wheel there, or ship it with --py-files and install its dependencies"
    print(f"Error: {sys.executable} cannot import {error.name}: {fix}.", file=sys.stderr)
    sys.exit(2)

if __name__ == "__main__":
    main(["cross-validate", *sys.argv[1:]])
