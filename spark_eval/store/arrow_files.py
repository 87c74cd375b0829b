"""A store's files, read with pyarrow alone, which saves starting Spark."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from spark_eval.base.paths import in_plain_scheme, local_path
from spark_eval.spark.sessions import Answer, Item
from spark_eval.store.layout import Root

# A password may hold a slash, and stays as typed so that messages can hide it.
_HOST = r"[^:]+:(?://(?:[^/:@]*:(?!\d+/).*@)?[^/?]*)?"
_URL = re.compile(rf"(?P<host>{_HOST})(?P<path>.*?)(?P<options>(?:\?\w+=.*)?)", re.DOTALL)


@dataclass(frozen=True)
class ArrowFiles:
    """A `StoreFiles`, except that it raises pyarrow's errors rather than `StoreError`."""

    root: Root
    filesystem: Any
    base: str

    @classmethod
    def of(cls, root: Root, filesystem: Any = None) -> ArrowFiles:
        return cls(root, *(_resolved(root.path) if filesystem is None else (filesystem, root.path)))

    def below(self, folder: str, is_large: bool = False) -> list[str]:
        from pyarrow.fs import FileSelector

        selector = FileSelector(Root(self.base) / folder, allow_not_found=True, recursive=True)
        return [info.path for info in self.filesystem.get_file_info(selector) if info.is_file]

    def read(self, path: str) -> bytes:
        with self.filesystem.open_input_file(Root(self.base) / path) as file:
            return bytes(file.read())

    def require_access(self, folder: str) -> None:
        """Nothing to do, since pyarrow's listing raises by itself."""

    def each(self, action: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
        return list(map(action, items))


def _resolved(path: str) -> tuple[Any, str]:
    from pyarrow.fs import FileSystem, LocalFileSystem

    local = local_path(path)
    if local is not None:
        return LocalFileSystem(), os.path.abspath(local)
    # Spark takes a space or a % in a path literally, while pyarrow expects the path to be URL-encoded.
    url = _URL.fullmatch(in_plain_scheme(path))
    encoded = path if url is None else url["host"] + quote(url["path"]) + url["options"]
    filesystem, base = FileSystem.from_uri(encoded)
    return filesystem, base
