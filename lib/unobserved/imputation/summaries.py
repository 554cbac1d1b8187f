"""What imputation did to each column: its observed cells, its drawn ones, and the two pooled."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from unobserved.core.intervals import wald_table
from unobserved.core.levels import level_codes, read_levels
from unobserved.core.sample import Sample
from unobserved.imputation.completed import Imputations
from unobserved.imputation.pooling import rubin


def compare_columns(
    completed: Imputations, *, sample: Sample | None = None, level: float = 0.95
) -> pd.DataFrame:
    """A row for each column of numbers with gaps, and for each level of a category with gaps.

    `observed` and `imputed` are the mean or share among those cells, and `observed_sd` and
    `imputed_sd` their spread. `estimate` is over all rows, pooled, with `se`, `lower` and `upper`.
    All allow for the `sample`, by default the one that the imputation used.
    """
    sample = sample or completed.sample or Sample(completed.rows)
    w = np.ones(sample.rows) if sample.weights is None else sample.weights
    counts = completed.imputed.sum().sort_values(ascending=False, kind="stable")
    tables, parts = list(completed), []
    for name, gaps in counts[counts > 0].items():
        drawn = completed.imputed[name].to_numpy()
        levels = read_levels(tables[0][name], quiet=True) if completed.has_levels(name) else None
        values = np.array(  # (tables, rows, 1 or levels)
            [
                table[[name]].to_numpy(float)
                if levels is None
                else level_codes(table[name], levels.values)[:, None]
                == np.arange(len(levels.values))
                for table in tables
            ]
        )
        part = pd.DataFrame({"level": [""] if levels is None else levels.names, "gaps": gaps})
        for label, rows in {"observed": ~drawn, "imputed": drawn}.items():
            cells, share = values[:, rows], w[rows] / (w[rows].sum() or np.nan)
            part[label] = mean = (share @ cells).mean(axis=0)
            spread = np.sqrt((share @ (cells - mean) ** 2).mean(axis=0))
            part[f"{label}_sd"] = spread if levels is None else np.nan
        part.insert(0, "column", [name] * len(part))
        parts.append(part.join(_pooled_means(values, w, sample, level, shares=levels is not None)))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def _pooled_means(
    values: np.ndarray, w: np.ndarray, sample: Sample, level: float, *, shares: bool
) -> pd.DataFrame:
    share = w / w.sum()
    means = np.array([share @ each for each in values])
    if len(values) < 2:
        return pd.DataFrame({"estimate": means[0]}, columns=["estimate", "se", "lower", "upper"])
    influences = (share[:, None] * (each - mean) for each, mean in zip(values, means))
    variances = [(sample.deviations(sample.totals(u)) ** 2).sum(axis=0) for u in influences]
    pooled = rubin(means, variances, df=sample.df, level=level).tidy()
    if shares:  # on the log odds, so that no bound passes 0 or 1
        p = pooled["estimate"].clip(1e-12, 1 - 1e-12)
        odds = wald_table(logit(p), pooled["se"] / (p * (1 - p)), df=pooled["df"], level=level)
        pooled[["lower", "upper"]] = expit(odds[["lower", "upper"]])
    return pooled[["estimate", "se", "lower", "upper"]]
