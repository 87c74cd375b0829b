"""Code that runs in Python workers travels with the task, so clusters need not install this package."""

import sys

from pyspark import cloudpickle


def ship_by_value(*module_names: str) -> None:
    """Pickle these loaded modules' functions and classes whole, instead of by name.

    What they use at run time must be shipped too, or come from the standard library, NumPy, pandas
    or pyarrow.
    """
    for name in module_names:
        cloudpickle.register_pickle_by_value(sys.modules[name])
