"""A stored decision, read with pyarrow alone, for a scheduler that has no JVM."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from spark_eval.core.credentials import without_credentials
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.paths import in_plain_scheme, local_path
from spark_eval.core.threads import Answer, Item
from spark_eval.store.files import StoreError
from spark_eval.store.layout import Root
from spark_eval.store.reading import find_record
from spark_eval.store.run import restored, tables_of

# A password may hold a slash, and stays as typed so that messages can hide it.
_HOST = r"[^:]+:(?://(?:[^/:@]*:(?!\d+/).*@)?[^/?]*)?"
_URL = re.compile(rf"(?P<host>{_HOST})(?P<path>.*?)(?P<options>(?:\?\w+=.*)?)", re.DOTALL)


def read_decision(
    path: str | os.PathLike[str], run_id: str | None = None, *, filesystem: Any = None
) -> dict[str, Any]:
    """The decision of a stored run. No Spark session is needed.

    Args:
        path: The store: a local folder, or a URL that pyarrow can open.
        run_id: By default, the run that finished last.
        filesystem: A `pyarrow.fs.FileSystem` with your credentials. `path` is then a path within it.

    Returns:
        What `Selection.summary()` gave.

    Raises:
        SparkEvalError: If there is no such run, it cannot be read, or it holds no selection.

    Example:
        >>> result = se.evaluate(df, task="binary", scores=["old", "new"])
        >>> run_id = se.write_results(folder, result, selection=se.select(result, maximize="f1"))
        >>> se.read_decision(folder, run_id)["winner"]
        'new'
    """
    root = Root.of(path)
    try:
        files = _ArrowFiles(root, *(_resolved(root.path) if filesystem is None else (filesystem, root.path)))
        record = find_record(files, run_id, tables_of("selection"))
    except (OSError, pa.ArrowException) as error:
        cause = without_credentials(str(error), root.secrets).rstrip(". ")
        raise StoreError(
            f"{root} cannot be read without Spark: {cause}. Check your access and try again, pass a pyarrow "
            "filesystem as filesystem=, or use read_results."
        ) from None
    selection = restored(record, "selection", spark=None)
    if selection is None:
        raise SparkEvalError(
            f"Run {record.run_id!r} in {root} holds no decision. "
            "Give the job a select section, or write_results a selection."
        )
    return dict(selection.summary())


@dataclass(frozen=True)
class _ArrowFiles:
    root: Root
    filesystem: Any
    base: str

    def below(self, folder: str, is_large: bool = False) -> list[str]:
        from pyarrow.fs import FileSelector

        selector = FileSelector(Root(self.base) / folder, allow_not_found=True, recursive=True)
        return [found.path for found in self.filesystem.get_file_info(selector) if found.is_file]

    def read(self, path: str) -> bytes:
        with self.filesystem.open_input_file(Root(self.base) / path) as file:
            return bytes(file.read())

    def require_access(self, folder: str) -> None:
        """pyarrow's listing raises by itself."""

    def each(self, action: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
        return list(map(action, items))


def _resolved(path: str) -> tuple[Any, str]:
    from pyarrow.fs import FileSystem, LocalFileSystem

    local = local_path(path)
    if local is not None:
        return LocalFileSystem(), os.path.abspath(local)
    # To Spark a space or a % in a path is just that, while pyarrow takes the path for an encoded one.
    url = _URL.fullmatch(in_plain_scheme(path))
    encoded = path if url is None else url["host"] + quote(url["path"]) + url["options"]
    filesystem, base = FileSystem.from_uri(encoded)
    return filesystem, base
