"""From estimates and their variances to intervals and tests, for every family."""

from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import check_share


def wald_table(estimate: Any, se: Any, *, df: Any = np.inf, level: float = 0.95) -> pd.DataFrame:
    """`estimate`, `se`, the t interval from `lower` to `upper`, `p_value` and `df`.

    A Series keeps its index. `df` is one number, or one for each estimate.

    >>> wald_table([2.0], [1.0], df=10).round(3).iloc[0].tolist()
    [2.0, 1.0, -0.228, 4.228, 0.073, 10.0]
    """
    from scipy.special import stdtr, stdtrit

    check_share("level", level)
    q, s, freedom = np.broadcast_arrays(*(np.asarray(each, float) for each in (estimate, se, df)))
    half = stdtrit(freedom, (1 + level) / 2) * s
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = 2 * stdtr(freedom, -np.abs(q / s))
    return pd.DataFrame(
        np.column_stack([q, s, q - half, q + half, p_value, freedom]),
        estimate.index if isinstance(estimate, pd.Series) else None,
        ["estimate", "se", "lower", "upper", "p_value", "df"],
    )
