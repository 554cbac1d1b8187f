"""The `returns` study as a whole: its experiments, and the rule that judges each claim."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from unobserved.core.errors import InputError, check_count, check_share, random_generator
from unobserved.core.frames import find_columns
from unobserved.core.verdicts import Measured, Verdict, combine
from unobserved.ml.fit import fit_ml
from unobserved.ml.result import MLFit
from unobserved.ml.study import listings, simulations
from unobserved.ml.study.histories import MARKET
from unobserved.numerics.arrays import Seed

ROUNDING = 1e-3  #: a difference that the stopping rule may leave
CHANCE = 3  #: a move beyond this many of those that random gaps cause is no accident
WORTHWHILE = 0.9  #: a standard error, as a share of another, that counts as a gain


@dataclass(frozen=True, repr=False, eq=False)
class ReturnsStudy:
    """What the experiments found. Each table is described by the function of its name."""

    paths: dict[str, MLFit]
    betas: dict[str, pd.DataFrame]
    borrowing: pd.DataFrame
    explained: pd.DataFrame
    saddle: pd.DataFrame
    moved_by_empty_rows: float
    hessian_against_fisher: float
    refits: pd.DataFrame
    hidden: pd.DataFrame
    across_correlations: pd.DataFrame
    true_errors: pd.DataFrame
    intervals: pd.DataFrame

    @classmethod
    def run(
        cls,
        returns: pd.DataFrame,
        stocks: Sequence[str],
        *,
        months: int = 240,
        share: float = 0.5,
        repetitions: int = 400,
        imputations: int = 10,
        rng: Seed = 0,
    ) -> "ReturnsStudy":
        """Run every experiment, on the example's `monthly_returns` with a column `MARKET`."""
        check_count("repetitions", repetitions, least=2)
        check_count("imputations", imputations, least=2)
        check_share("share", share)
        if min(months, len(returns)) * min(share, 1 - share) < 10:
            raise InputError("months and share must leave at least 10 returns seen and 10 hidden.")
        names = list(map(str, find_columns(returns, stocks)))
        if not returns[names].count().min() < len(returns) == returns[names].count().max():
            raise InputError(
                "stocks needs one that listed late (AMZN, GOOGL or DELL) and one that did not."
            )
        streams, paths = iter(random_generator(rng).spawn(5)), listings.paths(returns, names)
        return cls(
            paths,
            listings.betas(returns, names),
            listings.borrowing(returns, names),
            listings.explained(returns, names),
            listings.saddle(),
            listings.moved_by_empty_rows(returns, names),
            listings.hessian_against_fisher(fit_ml(returns, (names, [MARKET]), complete_rows=True)),
            listings.refits(paths["Accelerated"], returns, next(streams)),
            listings.hidden(returns, share, next(streams)),
            simulations.across_correlations(months, share, next(streams)),
            simulations.true_errors(returns, months, share, next(streams)),
            simulations.intervals(months, share, repetitions, imputations, next(streams)),
        )

    @property
    def fit(self) -> MLFit:
        """The market model of the real stocks."""
        return self.paths["Accelerated"]

    def verdicts(self) -> dict[str, Verdict]:
        """On whether borrowing pays for the real betas, and on each claim of the source."""
        first, best = self.hidden.loc["First"], self.hidden.loc["Best"]
        short = self.saddle["Log-likelihood"].max() - self.saddle["Log-likelihood"].min()
        errors, coverage = self.true_errors, self.intervals["Coverage"]
        return {
            "borrowing": combine(Measured(x).below(WORTHWHILE) for x in self.borrowing["Beta"]),
            "empty rows": Measured(self.moved_by_empty_rows).below(ROUNDING),
            "listing": combine(move.within(-CHANCE, CHANCE) for move in first.to_numpy().flat),
            "censoring": combine(
                [move.below(-CHANCE) for move in best["Alpha"]]
                + [bias.below(0) for bias in self.across_correlations["Censored"]]
            ),
            "maximum": Measured(short).below(ROUNDING),
            "no gaps": Measured(self.hessian_against_fisher).below(ROUNDING),
            "lower bound": combine(ratio.above(1) for ratio in errors.loc["complete"]),
            "hessian": errors["Synthetic"]["expected"].within(0.85, 1.15),
            "means": coverage["Late listing", "Conditional means"].below(0.95),
            "draws": combine(e.within(-0.5, 0.5) for e in self.refits["Conditional draws"]),
        }
