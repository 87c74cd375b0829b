"""Code that runs in Python workers travels with the task, so clusters need not install this package."""

import sys

from pyspark import cloudpickle


def send_code_with_tasks() -> None:
    """Have this package's functions and classes pickled whole, instead of by name.

    What such code uses at run time must be ours, or come from the standard library, NumPy, pandas or
    pyarrow. It may not import anything of ours inside a function.
    """
    cloudpickle.register_pickle_by_value(sys.modules["spark_eval"])
