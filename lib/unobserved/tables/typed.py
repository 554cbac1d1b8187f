"""Formats that carry their own types: Parquet, SPSS, Stata and SAS."""

import codecs
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, listing, option
from unobserved.core.frames import as_table
from unobserved.core.levels import level_name
from unobserved.tables.codes import NO_ANSWER, code_numbers
from unobserved.tables.options import Log, Options, check_size, counted

#: pyreadstat's name for each format.
LABELLED = {".sav": "sav", ".zsav": "sav", ".por": "por", ".dta": "dta", ".xpt": "xport"}
LABELLED[".sas7bdat"] = "sas7bdat"


def from_parquet(path: Path, options: Options, log: Log) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet

    about = pyarrow.parquet.read_metadata(path)
    check_size(about.num_columns, about.num_rows)
    table = pd.read_parquet(path)
    positions = table.index.names == [None] and table.index.dtype.kind in "iu"
    table = table.reset_index(drop=positions, allow_duplicates=True)
    table.columns = table.columns.to_flat_index().astype("str")
    schema = about.schema.to_arrow_schema()
    decimals = {field.name: float for field in schema if pa.types.is_decimal(field.type)}
    return _apply_options(table.astype(decimals), options, log)


def from_labelled(path: Path, options: Options, log: Log) -> tuple[pd.DataFrame, dict[str, Any]]:
    """An SPSS, Stata or SAS file, and the labelled codes of the columns that stay numbers."""
    import pyreadstat

    reader = getattr(pyreadstat, f"read_{LABELLED[path.suffix.lower()]}")
    given = {"encoding": _iconv_name(options.encoding)} if options.encoding else {}
    try:
        _, about = reader(str(path), metadataonly=True, **given)
        check_size(about.number_columns, about.number_rows or 0)
        table, about = reader(str(path), **given)
    except UnicodeError:
        raise InputError(
            f"Its text is not UTF-8. Name its encoding, as in {option('encoding', 'cp1252')}."
        ) from None
    except pyreadstat.ReadstatError as error:
        raise ValueError(error) from None
    table = _apply_options(table.replace("", None).infer_objects(), options, log)
    kept = {}
    for name, labels in about.variable_value_labels.items():
        declared = {str(code).casefold() for code in options.codes(name)}
        column = table[name].mask(
            table[name].map(labels).astype("str").str.casefold().isin(declared)
        )
        answers = {code: label for code, label in labels.items() if not NO_ANSWER.fullmatch(label)}
        worded = all(
            re.search(r"\w", label) and label != level_name(c) for c, label in answers.items()
        )
        if options.labels or (
            options.labels is None
            and answers
            and worded
            and column.dropna().isin(list(labels)).all()
        ):
            table[name] = _categories(column, labels)
            continue
        silent = [code for code in labels if code not in answers and code not in options.genuine]
        if (gaps := column.isin(silent)).any():
            said = listing(column[gaps].map(labels).unique())
            log.notes.append(
                f"Column {name!r}: {counted(gaps.sum(), 'cell')} labelled {said} read as gaps."
            )
        table[name] = column.mask(gaps)
        # The labelled ends of a scale are no codes, but a label far from the rest may be one.
        if not answers:
            continue
        kept[name] = [code for code in answers if not isinstance(code, str) and not 0 <= code <= 10]
    if kept and options.labels is None:
        log.notes.append(
            f"Not every value of {listing(kept)} has a label in words, so the numbers are kept. "
            f"For categories, give {option('labels', True)}."
        )
    return table, kept


def _iconv_name(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name.replace("_", "-").removesuffix("-sig")
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Check its spelling.") from None


def _categories(column: pd.Series, labels: dict[Any, str]) -> pd.Categorical:
    """A level for each code, in the codes' order. Codes that share a label stay apart."""
    codes = sorted(column.dropna().unique().tolist())
    names = [labels.get(code, level_name(code)) for code in codes]
    shared = Counter(names)
    names = [f"{n} ({level_name(c)})" if shared[n] > 1 else n for n, c in zip(names, codes)]
    return pd.Categorical(column, categories=codes).rename_categories(names)


def _apply_options(table: pd.DataFrame, options: Options, log: Log) -> pd.DataFrame:
    """Apply `missing` and `text`, and refuse infinities."""
    options.check_names(list(table.columns))
    for name, column in as_table(table, what="file").items():
        numeric, declared = column.dtype.kind in "fiu", options.codes(name)
        codes = code_numbers(declared) if numeric else list(map(str, declared))
        if codes and (coded := column.isin(codes)).any():
            log.notes.append(
                f"Column {name!r}: {coded.sum():,} cells hold a declared missing code."
            )
            table[name] = column = column.mask(coded)
        if options.is_text(name):
            table[name] = column.convert_dtypes().astype("str")
        elif column.dtype.kind == "f" and (infinite := np.isinf(column)).any():
            log.suspects[name] = column[infinite].astype("str").unique().tolist()
            log.problems.append(
                f"Column {name!r} has an infinity in data row {np.argmax(infinite) + 1}. "
                "Correct the cell."
            )
    return table
