"""JSON Lines, and files that hold one JSON array."""

from __future__ import annotations

import json
import re
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.readers.dialect import excerpt
from spark_eval.readers.encodings import (
    UTF8,
    UTF16,
    decoded,
    encoding_error,
    is_misread,
    read_head,
    spark_charset,
)
from spark_eval.readers.files import LINE, InputFiles, require_format, with_text_folders
from spark_eval.readers.header import loose_name, matching_names
from spark_eval.readers.request import FILE, RawTable
from spark_eval.spark.columns import column, is_stored_vector, is_text
from spark_eval.spark.sessions import is_case_sensitive

_LINE_ENDS = {"utf-16-le": "\n\0", "utf-16-be": "\0\n"}
_ONE_OBJECT_A_ROW = "Save one object for each row, as pandas does with orient='records'."


def read_json(files: InputFiles) -> RawTable:
    request = files.request
    head = files.head()
    # If only the first line is broken, report that line rather than the format.
    if not re.match(rb"[^\n]*\n\s*[{\[]", head):
        require_format(request, head, "json")
    encoding, text = read_head(files, head)
    given = request.options.get("multiLine")
    whole_files = given == "true" if given else not _starts_with_a_whole_line(text)
    # Given the bytes of a line, Spark's parser finds a Unicode encoding by itself.
    cut = {"lineSep": _LINE_ENDS[encoding]} if encoding in _LINE_ENDS and not whole_files else {}
    documents = files.lines(wholetext=whole_files, **cut)
    _require_well_formed(files, documents, encoding, whole_files)

    options: dict[str, Any] = {"multiLine": whole_files, "mode": "FAILFAST", **cut}
    is_legacy = encoding != UTF8 and encoding not in UTF16
    if is_legacy:
        options |= {"encoding": spark_charset(encoding)} | ({} if whole_files else {"lineSep": "\n"})
    df = files.load("json", **options)
    if not df.columns:
        raise SparkEvalError("it has no rows.")
    file = F.col("_metadata.file_path").alias(FILE)
    if encoding in UTF16:
        # Spark 4's own reader empties a number that shares its column with text in such a file.
        folders = [name for name in documents.columns if name != LINE]
        record = T.StructType([field for field in df.schema if field.name not in folders])
        records = F.from_json(_text(encoding), T.ArrayType(record), {"mode": "FAILFAST"})
        df = documents.where(_text(encoding).rlike(r"\S")).select(
            F.inline(records), *map(column, folders), file
        )
    elif with_text_folders(df.schema, files.uris, files.path) != df.schema:
        df = files.load("json", df.schema, **options).select("*", file)
    else:
        df = df.select("*", file)
    df = _rows(df, request.needs.names)
    return RawTable(_decode(df, encoding) if is_legacy else df, untyped=True)


def _text(encoding: str) -> Column:
    text = F.col(LINE)
    if encoding in UTF16:
        text = F.decode(text.cast("binary"), spark_charset(encoding))
    return F.regexp_replace(text, "^\ufeff", "")


def _starts_with_a_whole_line(text: str) -> bool:
    first, _, rest = text.strip().partition("\n")
    try:
        json.loads(first)
    except (ValueError, RecursionError):
        # A damaged first line among others that each start a record is still JSON Lines.
        return not first.startswith("[") and first.strip() != "{" and (rest.startswith("{") or not rest)
    return True


def _require_well_formed(files: InputFiles, documents: DataFrame, encoding: str, whole_files: bool) -> None:
    """Check every document, since Spark would silently drop whatever follows a document's first value."""
    text = _text(encoding)
    # Python writes NaN and Infinity, which Spark's reader takes and its functions do not.
    plain = F.regexp_replace(text, "NaN|Infinity", "0")
    one_value = F.json_array_length(F.concat(F.lit("["), plain, F.lit("]"))).eqNullSafe(1)
    # A stray bracket would end that list early, and leave the 0 of this one unread.
    one_value &= F.json_array_length(F.concat(F.lit("["), plain, F.lit(",0]"))).eqNullSafe(2)
    is_bad = ~(one_value & text.rlike(r"^\s*(?:\{|\[\s*(?:[{\]]|null))")) & text.rlike(r"\S")
    is_other_encoding = is_misread(F.col(LINE), encoding, files.request.options)
    wanted = [name.lower() for name in files.request.needs.names]
    keys = F.filter(F.json_object_keys(plain), lambda key: F.lower(F.trim(key)).isin(wanted))
    spellings = F.array_distinct(F.flatten(F.collect_set(F.array_sort(keys))))

    entries = F.when(text.rlike(r"^\s*\["), F.from_json(plain, "ARRAY<STRING>"))
    has_stray_entry = F.exists(entries, lambda entry: entry.isNull() | ~entry.startswith("{"))
    counts = map(F.count_if, (is_bad, is_other_encoding, has_stray_entry))
    bad, misread, stray, spelled = documents.agg(*counts, spellings).collect()[0]
    if misread:
        raise encoding_error(files.request.options, encoding)
    if bad:
        start = F.regexp_extract(text, "(?s)^.{0,200}", 0)
        example, file = documents.where(is_bad).select(start, "_metadata.file_path").take(1)[0]
        where = files.request.within(file)
        if whole_files:
            raise SparkEvalError(
                f"the text{where} is neither one valid JSON array of objects nor one object a line. "
                "Look for a missing or extra comma or bracket, or an end that was cut off."
            )
        more = f" (like {bad - 1:,} more)" if bad > 1 else ""
        raise SparkEvalError(f"the line {excerpt(example)}{where}{more} is not one JSON object. Mend it.")
    if stray:
        (file,) = documents.where(has_stray_entry).select("_metadata.file_path").take(1)[0]
        raise SparkEvalError(
            f"the array{files.request.within(file)} holds null or another value that is no object. "
            "Every entry must be one row, so remove those."
        )
    for key in spelled:  # Spark would read one spelling, and give null for the other.
        same = sorted(other for other in spelled if loose_name(other) == loose_name(key))
        if len(same) > 1 and not (set(same) <= set(files.request.needs.names) and is_case_sensitive()):
            raise SparkEvalError(f"one key has the spellings {listing(same)}. Use one throughout.")


def _rows(df: DataFrame, wanted: list[str]) -> DataFrame:
    """The records, unwrapped if they are inside an object such as {"data": [...]}."""
    types = {field.name: field.dataType for field in df.schema if field.name != FILE}
    matches = [match for name in wanted for match in matching_names(name, list(types))]
    if matches and all(
        isinstance(types[name], T.StructType) and not is_stored_vector(types[name]) for name in matches
    ):
        raise SparkEvalError(f"{matches[0]!r} holds an object, not a value. {_ONE_OBJECT_A_ROW}")
    lists = [
        name
        for name, kind in types.items()
        if isinstance(kind, T.ArrayType)
        and isinstance(kind.elementType, T.StructType)
        and any(matching_names(name, kind.elementType.names) for name in wanted)
    ]
    return df.select(F.inline(column(lists[0])), FILE) if wanted and not matches and len(lists) == 1 else df


def _decode(df: DataFrame, encoding: str) -> DataFrame:
    def true_text(name: str) -> Column:
        # An escape such as \u0416 has already given a character that no byte stands for.
        from_bytes = ~column(name).rlike("[^\\x00-\\xff]")
        return F.when(from_bytes, decoded(column(name), encoding)).otherwise(column(name))

    def true_name(name: str) -> str:
        return name.encode("latin-1").decode(encoding, "replace") if max(name, default="") <= "\xff" else name

    return df.select(
        *[
            (true_text(f.name) if is_text(f.dataType) else column(f.name)).alias(true_name(f.name))
            for f in df.schema
        ]
    )
