"""Evaluate periods into a store, and judge a model's health.

spark-submit --py-files dist/spark_eval.zip jobs/monitor.py --config conf/flights_monitor.yaml
"""

import sys

try:
    from spark_eval.cli.main import main
except ModuleNotFoundError as error:
    fix = "pip install spark-eval's wheel there, or ship it with --py-files and install its dependencies"
    print(f"Error: {sys.executable} cannot import {error.name}: {fix}.", file=sys.stderr)
    sys.exit(2)

if __name__ == "__main__":
    main(["monitor", *sys.argv[1:]])
