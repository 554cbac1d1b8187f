"""How well a fused file keeps the donors' answers: margins, zeros, correlations and profiles."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.frames import to_numbers
from unobserved.fusion.data import Surveys
from unobserved.numerics.arrays import Floats, Ints

_BINS = 5
_FEWEST = 10  # rows behind a profile's mean, so that it is nobody's own answer


def compare_fused(surveys: Surveys, donors: Ints) -> pd.DataFrame:
    """A row for each statistic: its value among the donors and in the fused file."""
    block, left, right = surveys.left, surveys.files["left"], surveys.files["right"]
    y = block.at(left).T.astype(float)
    amounts = list(block.labels[block.continuous])
    y[:, block.continuous] = to_numbers(surveys.tables["left"][amounts])
    labels = block.labels.to_numpy(object)
    files = [(y, surveys.weights[left], left), (y[donors], surveys.weights[right], right)]
    one, other = (
        pd.concat(_statistics(surveys, labels, *file), ignore_index=True) for file in files
    )
    table = one[["statistic", "target", "by", "level"]].assign(
        donor=one["value"], fused=other["value"], se=np.hypot(one["se"], other["se"])
    )
    return table.dropna(subset=["donor", "fused"]).reset_index(drop=True)


def _statistics(
    surveys: Surveys, labels: Any, y: Floats, w: Floats, rows: slice
) -> Iterator[pd.DataFrame]:
    def table(name: str, targets: Any, value: Any, se: Any, by: Any = "", level: str = "") -> Any:
        columns = {"statistic": name, "target": targets, "by": by, "level": level}
        return pd.DataFrame(columns | {"value": value, "se": se})

    amounts, gaps = surveys.left.continuous, np.isnan(y)
    yield table("mean", labels, *_means(y, w))
    if surveys.left.has_gaps:
        yield table("missing", labels, *_means(1.0 * gaps, w))
    yield table("zeros", labels[amounts], *_means(np.where(gaps, np.nan, y == 0)[:, amounts], w))
    medians = np.reshape([_median(column, w) for column in y.T[amounts]], (-1, 2))
    yield table("median", labels[amounts], *medians.T)
    first, second = np.nonzero(surveys.left.owner[:, None] < surveys.left.owner)
    r, se = _correlations(y, w)
    yield table("correlation", labels[first], r[first, second], se[first, second], labels[second])
    for variable in surveys.variables:
        codes, levels = variable.binned(_BINS)
        for code, level in enumerate(levels):
            here = codes[rows] == code
            if np.count_nonzero(w[here]) >= _FEWEST:
                yield table("profile", labels, *_means(y[here], w[here]), variable.name, level)
            else:
                yield table("profile", labels, np.nan, np.nan, variable.name, level)


@np.errstate(invalid="ignore", divide="ignore")
def _means(y: Floats, w: Floats) -> tuple[Floats, Floats]:
    total = w @ ~np.isnan(y)
    mean = w @ np.nan_to_num(y) / total
    return mean, np.sqrt(w**2 @ np.nan_to_num(y - mean) ** 2) / total


def _median(values: Floats, w: Floats) -> tuple[float, float]:
    """With Woodruff's standard error."""
    seen = ~np.isnan(values) & (w > 0)
    if not seen.any():
        return np.nan, np.nan
    reach = min(np.linalg.norm(w[seen]) / w[seen].sum(), 0.5)  # two standard errors of a share of ½
    shares = [0.5 - reach, 0.5, 0.5 + reach]
    low, middle, high = np.quantile(values[seen], shares, weights=w[seen], method="inverted_cdf")
    return middle, (high - low) / 4


@np.errstate(invalid="ignore", divide="ignore")
def _correlations(y: Floats, w: Floats) -> tuple[Floats, Floats]:
    """Each pair's over the rows that answered both, with a standard error that allows for skew."""
    seen, z = 1.0 * ~np.isnan(y), np.nan_to_num(y - _means(y, w)[0])
    squares = (z.T**2 * w) @ seen
    scale = np.sqrt(squares * squares.T)
    r = (z.T * w) @ z / scale
    return r, (1 - r**2) * np.sqrt((z.T**2 * w**2) @ z**2) / scale
