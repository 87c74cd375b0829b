"""PySpark's daemon, whose workers do not search all of pandas for garbage after each tiny task.

It is alone in its folder, since that goes on the workers' path.
"""

import functools
import gc
from types import SimpleNamespace

from pyspark import daemon

if __name__ == "__main__":
    daemon.gc = SimpleNamespace(collect=functools.partial(gc.collect, generation=1))
    daemon.manager()
