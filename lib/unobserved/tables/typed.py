"""Formats that carry their own types: Parquet, SPSS and Stata."""

from pathlib import Path

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, listing
from unobserved.core.frames import as_table, fold
from unobserved.tables.cells import code_numbers
from unobserved.tables.options import Options, check_width


def from_parquet(path: Path, options: Options, notes: list[str]) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet

    schema = pyarrow.parquet.read_schema(path)
    check_width(len(schema))
    table = pd.read_parquet(path)
    table = table.reset_index(drop=table.index.names == [None])
    table.columns = table.columns.astype("str")
    decimals = {field.name: float for field in schema if pa.types.is_decimal(field.type)}
    return _settle(table.astype(decimals), options, notes)


def from_labelled(path: Path, options: Options, notes: list[str]) -> pd.DataFrame:
    """An SPSS or Stata file. Its declared missing codes become gaps, and its labels categories."""
    import pyreadstat

    reader = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    try:
        table, about = reader(str(path), encoding=options.encoding)
    except pyreadstat.ReadstatError as error:
        raise ValueError(error) from None
    check_width(table.shape[1])
    table = _settle(table.replace("", None).infer_objects(), options, notes)
    partly = []
    for name, labels in about.variable_value_labels.items():
        column = table[name]
        if not column.dropna().isin(list(labels)).all():
            partly += [name] if column.isin(list(labels)).any() else []
            continue
        words = [
            labels[code] for code in sorted(labels, key=lambda code: (isinstance(code, str), code))
        ]
        categories = pd.Categorical(column.map(labels), categories=list(dict.fromkeys(words)))
        table[name] = categories.remove_unused_categories()
    if partly:
        notes.append(f"Only some values of {listing(partly)} have labels, so their codes are kept.")
    return _settle(table, options, notes)  # a missing code may be given by its label


def _settle(table: pd.DataFrame, options: Options, notes: list[str]) -> pd.DataFrame:
    """Apply `missing` and `text`, and refuse infinities."""
    as_text = set(map(fold, options.text))
    for name, column in as_table(table, what="file").items():
        numeric = column.dtype.kind in "fiu"
        codes = code_numbers(options.missing) if numeric else list(map(str, options.missing))
        if codes and (coded := column.isin(codes)).any():
            notes.append(f"Column {name!r}: {coded.sum():,} cells hold a declared missing code.")
            table[name] = column = column.mask(coded)
        if fold(name) in as_text:
            table[name] = column.convert_dtypes().astype("str")
        elif numeric and (infinite := column.isin([np.inf, -np.inf])).any():
            raise InputError(
                f"column {name!r} has an infinity in data row {np.argmax(infinite) + 1}. Correct "
                "the cell, or give missing=['inf', '-inf'] if it means missing."
            )
    return table
