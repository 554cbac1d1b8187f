import numpy as np
import pandas as pd
import pytest

from unobserved.core.cells import Cell, read_cells

NAN = np.nan
SPELLINGS = {
    (Cell.NUMBER, 2): ["2", " 2.0 ", "02", "+2", "2E0", "２", 2, 2.0],
    (Cell.NUMBER, -2): ["-2", "−2"],
    (Cell.GAP, NAN): ["", " ", None, NAN, "NA", "n.a.", "#NUM!", "#DIV/0!", "#WERT!", ":", ".."],
    (Cell.BELOW, 0.5): [
        *["<0.5", "< .5", "<=0.5", "≤0.5", "＜0.5", "<5e-1", "ND<0.5", "n.d. (<0.5)", "ND(0.5)"],
        *["<LOD (0.5)", "0.5 U", "<0.5 U", "0.5U", "0.5 UJ", "0.5 nd", "less than 0.5"],
    ],
    (Cell.BELOW, NAN): [
        *["BDL", "b.d.l.", "ND", "n.d.", "N/D", "<LOD", "< LOQ", "<dl", "BLQ", "Not detected"],
        *["non-detect", "<", "below detection limit", "未检出"],
    ],
    (Cell.ABOVE, 1000): [">1000", "> 1e3", "≥1000", ">=1000"],
    (Cell.ABOVE, NAN): [">ULOQ", ">UL", "over range", "TNTC"],
    (Cell.WORD, NAN): ["oops", "<a", "1-2", "<1-2", "inf", "1,5", "-", "None"],
}


@pytest.mark.parametrize(("kind", "value"), SPELLINGS)
def test_each_spelling_of_a_cell(kind, value):
    spellings = SPELLINGS[kind, value]
    cells = read_cells(pd.Series(spellings, dtype=object))
    assert [cell for cell, found in zip(spellings, cells.kind) if found != kind] == []
    np.testing.assert_array_equal(cells.value, value)


@pytest.mark.parametrize("dtype", ["float", "Int64", "str"])
def test_a_column_of_gaps_alone(dtype):
    assert read_cells(pd.Series([None, None], dtype=dtype)).kind.tolist() == [Cell.GAP] * 2
