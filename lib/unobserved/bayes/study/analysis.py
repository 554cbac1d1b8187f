"""The paper's analysis of one table of students, real or synthetic."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unobserved.bayes.classical import ClassicalFit, fit_classical
from unobserved.bayes.fit import fit_bayes
from unobserved.bayes.priors import IntraClass
from unobserved.bayes.result import BayesFit
from unobserved.bayes.study.batches import batch_means
from unobserved.core.verdicts import Measured

SPREADS = (0.02, 0.05, 0.1, 0.3, 1.0)  #: of the informative prior, whose values the paper lost
SHORT = 2500  #: draws a chain, for a fit whose effects are large


@dataclass(frozen=True, repr=False, eq=False)
class Fits:
    """Least squares, the vague prior by the published sampler, and informative priors by spread."""

    classical: ClassicalFit
    vague: BayesFit
    informative: dict[float, BayesFit]
    spread: float  #: the one that `covariances` shows

    @classmethod
    def run(
        cls,
        table: pd.DataFrame,
        model: tuple[list[str], list[str]],
        *,
        strength: float,
        spread: float,
        draws: int,
        rng: np.random.Generator,
        base: Mapping[str, Any] | None = None,
    ) -> "Fits":
        priors = {
            each: IntraClass.informative(strength, spread=each) for each in {spread, *SPREADS}
        }
        informative = {
            each: fit_bayes(table, model, base=base, prior=prior, draws=min(draws, SHORT), rng=rng)
            for each, prior in sorted(priors.items())
        }
        vague = fit_bayes(
            table, model, base=base, prior="paper", sampler="paper", draws=draws, rng=rng
        )
        return cls(fit_classical(table, model, base=base), vague, informative, spread)

    def tests(self) -> pd.DataFrame:
        """The p-value of each term, by F for each score and by Pillai's test for all `Together`."""
        each, together = self.classical.anova(), self.classical.manova().query("test == 'Pillai'")
        table = each.pivot_table("p_value", "term", "response", sort=False)
        return table.assign(Together=together.set_index("term")["p_value"])

    def covariances(self) -> pd.DataFrame:
        """Each variance, then each covariance: classical, and each prior's mean and sd."""
        table: dict[str, pd.Series] = {}
        for name, fit in {
            "Vague": self.vague,
            "Informative": self.informative[self.spread],
        }.items():
            entries = fit.covariances(robust=False).set_index(["response", "other"])
            table |= {name: entries["estimate"], f"{name} SD": entries["se"]}
        whole = pd.DataFrame({"Classical": self.classical.cov.stack()} | table).dropna()
        order = sorted(entries.index, key=lambda pair: pair[0] != pair[1])
        return whole.loc[order].rename_axis(entries.index.names)

    def moves(self) -> pd.Series:
        """How far the vague prior moves each variance toward the mean of the classical ones."""
        classical = np.diag(self.classical.cov)
        change = np.linalg.diagonal(batch_means(self.vague.posterior["cov"].values)) - classical
        toward = change * np.sign(classical.mean() - classical)
        return pd.Series(map(Measured.mean, toward.T), self.classical.cov.index)

    def narrowing(self) -> pd.DataFrame:
        """The share by which each prior narrows the sd of the variances, and of the covariances.

        The first row is the vague prior's, and the rest are labelled by their spreads.
        """
        classical = self.classical.cov.to_numpy()
        rows: dict[object, dict[str, Measured]] = {}
        diagonal = np.eye(len(classical), dtype=bool)
        for name, fit in [("Vague", self.vague), *self.informative.items()]:
            batches = batch_means(fit.posterior["cov"].to_numpy())
            rows[name] = {}
            for block, where in {"Variances": diagonal, "Covariances": ~diagonal}.items():
                # The sd of the posterior means, written as a mean over the batches.
                centred = batches[:, where].mean(axis=0) - batches[:, where].mean()
                sds = batches[:, where] @ centred / (len(centred) * centred.std())
                rows[name][block] = Measured.mean(1 - sds / classical[where].std())
        return pd.DataFrame(rows).T

    def autocorrelations(self, lags: int = 20) -> pd.DataFrame:
        """Of the published sampler's draws of a coefficient, a variance and a covariance."""
        fit, columns = self.vague, {}
        coef, cov = fit.posterior["coef"], fit.posterior["cov"]
        series = {
            "Coefficient": coef[..., 1, 0],
            "Variance": cov[..., 0, 0],
            "Covariance": cov[..., 0, 1],
        }
        for name, draws in series.items():
            z = ((draws - draws.mean()) / draws.std()).to_numpy()
            products = (z * np.roll(z, lag, axis=1) for lag in range(1, lags + 1))
            columns[name] = [Measured.mean(batch_means(each)) for each in products]
        return pd.DataFrame(columns, pd.RangeIndex(1, lags + 1, name="lag"))

    def total_ratio(self) -> Measured:
        """The residual sd of a total, as a multiple of that from adding the variances."""
        batches = batch_means(self.vague.posterior["cov"].to_numpy())
        return Measured.ratio(batches.sum(axis=(1, 2)), np.linalg.trace(batches)).root()


def predictions(fit: BayesFit, student: Mapping[str, Any]) -> pd.DataFrame:
    """A new student's scores and their total, with the right sd and that of independent scores."""
    table = fit.predict(student).set_index("response")[["estimate", "se"]]
    total = fit.predict_total(student).iloc[0]
    table.loc["Total"] = total["estimate"], total["se"]
    table.loc["Total, if independent"] = total["estimate"], total["se_if_independent"]
    return table.set_axis(["Prediction", "SD"], axis=1)
