"""Reads small Excel workbooks. No part of one can be read alone, so the driver reads them whole."""

from __future__ import annotations

import datetime as dt
import io
import re
import warnings
import zipfile
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.values import as_text
from spark_eval.readers.files import HEAD_LINES, InputFiles, require_format, text_schema
from spark_eval.readers.header import (
    TOTALS_LABEL,
    CellsByLine,
    count_wanted_names,
    distinct_names,
    find_layout,
    is_blank,
    loose_name,
    matching_names,
    totals_error,
)
from spark_eval.readers.request import FILE, RawTable, ReadRequest
from spark_eval.spark.frames import from_arrow

MAX_WORKBOOK_BYTES = 10 * 2**20
_MAX_UNPACKED_BYTES = 20 * MAX_WORKBOOK_BYTES


def read_workbooks(files: InputFiles) -> RawTable:
    request = files.request
    listed = files.load("binaryFile")
    size = listed.agg(F.sum("length")).collect()[0][0]
    if not size:
        raise SparkEvalError("it is empty.")
    if size > MAX_WORKBOOK_BYTES:
        raise _too_large()
    header: list[str] = []
    rows: list[list[str | None]] = []
    for file, content in sorted(listed.select("path", "content").collect()):
        own_header, own_rows = _table(request, _chosen_sheet(request, bytes(content)), file)
        if header and list(map(loose_name, own_header)) != list(map(loose_name, header)):
            raise SparkEvalError(
                f"the header{request.within(file)} is not {listing(header)}, as in the others."
            )
        header = header or own_header
        rows += [[*(cell or None for cell in row), file] for row in own_rows]
    if not rows:
        raise SparkEvalError("it has a header but no rows.")
    names, repeated = distinct_names(header)
    table = pa.table([pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)], [*names, FILE])
    return RawTable(
        from_arrow(request.spark, table, text_schema(table.column_names)), True, repeated=repeated
    )


def _too_large() -> SparkEvalError:
    return SparkEvalError(
        f"Excel input is limited to {MAX_WORKBOOK_BYTES >> 20} MB, so save it as CSV or Parquet."
    )


def _table(request: ReadRequest, sheet: CellsByLine, file: str) -> tuple[list[str], list[list[str]]]:
    options = request.options
    used = sorted({index for row in sheet.values() for index, cell in enumerate(row) if cell})
    sheet = {line: [row[index] for index in used] for line, row in sheet.items()}
    layout = find_layout(_head(sheet, options.header_row or 0), request.needs.names, options)
    rows = [row for line, row in sheet.items() if line > layout.line and not is_blank(row)]
    totals = [row for row in rows if re.fullmatch(TOTALS_LABEL, next(filter(str.strip, row)).strip())]
    if options.get("totalsRow") == "drop":
        rows = [row for row in rows if row not in totals]
    elif options.get("totalsRow") is None and totals and totals == rows[-1:]:
        raise totals_error(f"{request.within(file)}, {listing(filter(None, totals[0]))},", options)
    return layout.header, rows


def _head(sheet: CellsByLine, start: int = 0) -> CellsByLine:
    return {line: row for line, row in sheet.items() if line <= start + HEAD_LINES}


def _chosen_sheet(request: ReadRequest, content: bytes) -> CellsByLine:
    """The sheet that was named, or the only one with the wanted columns."""
    book = _open(request, content, values=True)
    name, key = request.options.get("sheet"), request.options.key("sheet")
    titles = [sheet.title for sheet in book.worksheets]
    if name is not None and not matching_names(name, titles):
        raise SparkEvalError(f"it has no sheet {name!r} ({key}). Its sheets are {listing(titles)}.")
    visible = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    sheets = {
        title: _cells(book[title]) for title in (visible if name is None else matching_names(name, titles))
    }
    sheets = {title: rows for title, rows in sheets.items() if rows}
    if not sheets:
        raise SparkEvalError("it is empty.")
    matches_by_sheet = {
        title: count_wanted_names(list(_head(rows).values()), request.needs.names)
        for title, rows in sheets.items()
    }
    best = [title for title in sheets if matches_by_sheet[title] == max(matches_by_sheet.values())]
    if len(best) > 1:
        raise SparkEvalError(
            f"the table could be on any of the sheets {listing(best)}, so name one in {key}."
        )
    _require_computed(book[best[0]], _open(request, content, values=False)[best[0]])
    return sheets[best[0]]


def _open(request: ReadRequest, content: bytes, values: bool) -> Any:
    import openpyxl

    require_format(request, content[:4096], "xlsx")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked <= _MAX_UNPACKED_BYTES:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # They are about styles and extensions, never values.
                return openpyxl.load_workbook(io.BytesIO(content), data_only=values, read_only=not values)
    except (zipfile.BadZipFile, KeyError, OSError, ValueError, TypeError, SyntaxError):
        raise SparkEvalError(
            "it is damaged or not an .xlsx workbook, so unpack it or save it again."
        ) from None
    raise _too_large()


def _require_computed(values: Any, formulas: Any) -> None:
    """A program that writes a formula often stores no result, and that would look like an empty cell."""
    for row in formulas.iter_rows():
        for cell in row:
            result = values[cell.coordinate] if cell.data_type == "f" else None
            if result is not None and result.value is None and result.data_type == "n":
                raise SparkEvalError(
                    f"the formula in cell {cell.coordinate} has no stored result, so open the workbook in a "
                    "spreadsheet program and save it."
                )


def _cells(sheet: Any) -> CellsByLine:
    # Only the cells that exist: formatting can stretch a sheet's stated size to a million rows.
    texts = {place: _text(cell) for place, cell in sheet._cells.items() if cell.value is not None}
    for merged in sheet.merged_cells.ranges:
        if text := texts.get((merged.min_row, merged.min_col)):
            texts |= {(line, merged.min_col): text for line in range(merged.min_row, merged.max_row + 1)}
    indices: Sequence[int] = sorted({index for _, index in texts})
    lines = sorted({line for line, _ in texts})
    return {line: [texts.get((line, index), "") for index in indices] for line in lines}


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, dt.datetime) and value.time() == dt.time() and "h" not in cell.number_format.lower():
        return value.date().isoformat()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return as_text(value)
