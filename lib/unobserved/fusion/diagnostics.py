"""Whether the files can be fused: how alike their respondents are, and how well the models fit."""

import numpy as np
import pandas as pd
from scipy import linalg, special

from unobserved.core.errors import listing, warn
from unobserved.fusion.common import CommonVariable
from unobserved.fusion.data import Surveys, chunks
from unobserved.fusion.models import Models, SideModel, effective_size
from unobserved.numerics.arrays import Floats, Ints, Mask

_BINS = 10
_TRIVIAL = 0.003  # of a file's weight
_OTHERS = {"left": ["right"], "right": ["left"], "both": ["left", "right"]}


def report_strays(surveys: Surveys) -> list[str]:
    """Warn of each level or range that only one file has, with the share of its rows.

    Levels with too few rows to matter are returned as notes instead.
    """
    notes = []
    for variable in surveys.variables:
        for side, rows in surveys.files.items():
            w, others = surveys.weights[rows], " or ".join(_OTHERS[side])
            alone, beyond = _strays(surveys, variable, side)
            if alone.any():
                levels = listing(np.array(variable.levels)[alone])
                share = np.average(alone[variable.codes[rows]], weights=w)
                note = (
                    f"{variable.name!r} is {levels} in {share:.2%} of the {side} file, and never "
                    f"in the {others} file."
                )
                if share < _TRIVIAL:
                    notes.append(note)
                else:
                    warn(
                        f"{note} A model that has not seen a level gives it the average effect of "
                        "the others. If it is another level's spelling, recode it."
                    )
            # Even like files have a few rows past each other's extremes.
            fewest = min(each.stop - each.start for each in surveys.files.values())
            if beyond is not None and beyond.sum() >= 5 and beyond.mean() > min(12 / fewest, 0.5):
                warn(
                    f"{variable.name!r} lies outside the {others} file's range in "
                    f"{np.average(beyond, weights=w):.2%} of the {side} file, where the models "
                    "extrapolate. Check its units, or keep to the range that the files share."
                )
    return notes


def _strays(surveys: Surveys, variable: CommonVariable, side: str) -> tuple[Mask, Mask | None]:
    """The levels that only this file has and, for a number, its rows beyond the other's range."""
    rows, others = surveys.files[side], [surveys.files[other] for other in _OTHERS[side]]

    def present(rows: slice) -> Mask:
        return np.bincount(variable.codes[rows], surveys.weights[rows], len(variable.levels)) > 0

    alone = present(rows) & ~np.any([present(other) for other in others], axis=0)
    if variable.numbers is None:
        return alone, None
    theirs = np.concatenate([variable.numbers[other] for other in others])
    return alone, (variable.numbers[rows] < np.nanmin(theirs)) | (
        variable.numbers[rows] > np.nanmax(theirs)
    )


def level_shares(surveys: Surveys) -> pd.DataFrame:
    """Each level's weighted share of each file. A number is cut into tenths."""
    tables = []
    for variable in surveys.variables:
        codes, levels = variable.binned(_BINS)
        table = pd.DataFrame({"variable": variable.name, "level": levels})
        for side, rows in surveys.files.items():
            w = surveys.weights[rows]
            table[side] = np.bincount(codes[rows], w, len(levels)) / w.sum()
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def compare_files(surveys: Surveys) -> pd.DataFrame:
    """For each common variable: how far apart the files are, and what only one of them has."""
    sides = {side: surveys.files[side] for side in ("left", "right")}
    sizes = np.array([effective_size(surveys.weights[rows]) for rows in sides.values()])
    records = []
    for variable, (_, shares) in zip(
        surveys.variables, level_shares(surveys).groupby("variable", sort=False)
    ):
        left, right = shares[list(sides)].query("left + right > 0").to_numpy().T
        chi_square = np.sum((left - right) ** 2 / (sizes @ [left, right])) * sizes.prod()
        chi_square /= _design_effect(surveys, variable)
        record = {
            "variable": variable.name,
            "kind": "levels" if variable.numbers is None else "number",
            "difference": np.abs(left - right).sum() / 2,
            "p_value": special.chdtrc(len(left) - 1, chi_square) if len(left) > 1 else 1.0,
        }
        for side, rows in sides.items():
            alone, beyond = _strays(surveys, variable, side)
            touched = alone[variable.codes[rows]] | (False if beyond is None else beyond)
            record[f"{side}_only"] = np.average(touched, weights=surveys.weights[rows])
        records.append(record)
    return pd.DataFrame(records)


def _design_effect(surveys: Surveys, variable: CommonVariable) -> float:
    """Rao and Scott's: what clusters multiply the variance of the levels' shares by, on average."""
    codes, effects = variable.binned(_BINS)[0], []
    for side in ("left", "right"):
        sample, rows = surveys.samples[side], surveys.files[side]
        if sample.cluster is None:
            effects.append(1.0)
            continue
        w, totals = surveys.weights[rows], np.zeros((sample.clusters, codes.max() + 1))
        np.add.at(totals, (sample.cluster, codes[rows]), w)
        shares = totals.sum(axis=0) / w.sum()
        deviations = sample.deviations(totals - np.outer(totals.sum(axis=1), shares))[:, shares > 0]
        ratios = np.sum(deviations**2, axis=0) / shares[shares > 0] / (w @ w)
        effects.append(max(float(ratios.sum()) / max(len(ratios) - 1, 1), 1))
    return float(np.mean(effects))


def describe_targets(fit: SideModel) -> pd.DataFrame:
    """Each label's mean, gaps, and the share of its variance that the common variables explain."""
    block, mean = fit.block, fit.logits.mean
    with np.errstate(divide="ignore", invalid="ignore"):
        unexplained = fit.spread**2 / (1 - fit.leverage) / fit.variance
    return pd.DataFrame(
        {
            "target": block.labels,
            "kind": block.kind,
            "mean": block.each("centre") + block.each("scale") * mean,
            "missing": (1 - fit.logits.answered / fit.basis.sums[0]).round(12).clip(0),
            "explained": np.where(fit.variance > 1e-12, (1 - unexplained).clip(0), np.nan),
            "separated": fit.logits.separated,
        }
    )


def calibrate(fit: SideModel) -> pd.DataFrame:
    """Each label's fitted and observed means, in tenths of its respondents by fitted value."""
    block = fit.block
    fitted = np.hstack([fit.predict(rows).astype(np.float32) for rows in chunks(block.rows)])
    weights, tables = fit.weights[block.rows], []
    for label, p, y, centre, scale in zip(
        block.labels, fitted, block.y, block.each("centre"), block.each("scale")
    ):
        seen = ~np.isnan(y) & (weights > 0)
        p, y, w = p[seen], y[seen], weights[seen]
        cuts = np.quantile(p, np.arange(1, _BINS) / _BINS)
        bins = np.searchsorted(cuts, p)
        sums: Floats = np.array(
            [np.bincount(bins, v) for v in (w, w * p, w * y, (w * (y - p)) ** 2)]
        )
        total, expected, observed, squares = sums[:, sums[0] > 0]
        means = {
            "fitted": centre + scale * expected / total,
            "observed": centre + scale * observed / total,
        }
        tables.append(
            pd.DataFrame({"target": label, **means, "se": scale * np.sqrt(squares) / total})
        )
    return pd.concat(tables, ignore_index=True)


def weigh_variables(models: Models) -> pd.DataFrame:
    """What is lost without each common variable, by least squares on the design of each side."""
    surveys, sides = models.surveys, (models.left, models.right)
    covariance = (models.left.basis.covariance + models.right.basis.covariance) / 2

    def fit(kept: Ints) -> tuple[Floats, Floats]:
        """Each side's mean adjusted R², and the correlations between the sides that x explains."""
        square, slopes, shares = np.ix_(kept, kept), [], []
        for model in sides:
            xx = model.basis.covariance
            xy = xx[kept] @ model.logits.linear.T / np.sqrt(model.variance + 1e-12)
            coef, _, rank, _ = linalg.lstsq(xx[square], xy, 1e-7, lapack_driver="gelsy")
            chance = min(rank / effective_size(model.weights[model.block.rows]), 0.5)
            shares.append((np.sum(coef * xy, axis=0).mean() - chance) / (1 - chance))
            slopes.append(coef)
        return np.array(shares), slopes[0].T @ covariance[square] @ slopes[1]

    terms, records = np.arange(len(covariance)), []
    shares, links = fit(terms)
    for variable, span in zip(surveys.variables, surveys.design.spans):
        (others, without), (alone, _) = fit(np.delete(terms, span)), fit(np.r_[0, terms[span]])
        record = {"variable": variable.name, "shape": variable.shape, "terms": len(variable.terms)}
        record |= dict(zip(["left_alone", "right_alone"], alone.clip(0)))
        record |= dict(zip(["left_unique", "right_unique"], (shares - others).clip(0)))
        records.append(record | {"effect": np.sqrt(np.mean((links - without) ** 2))})
    return pd.DataFrame(records).sort_values("effect", ascending=False, ignore_index=True)
