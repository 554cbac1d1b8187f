"""The `hsb` study as a whole: its experiments, and the rule that judges each claim."""

from dataclasses import dataclass

import pandas as pd

from unobserved.bayes.classical import ALL_TERMS
from unobserved.bayes.fit import fit_bayes
from unobserved.bayes.study import hsb, simulations
from unobserved.bayes.study.analysis import SHORT, Fits, predictions
from unobserved.bayes.study.schools import ignoring_schools
from unobserved.core.errors import check_count, random_generator
from unobserved.core.verdicts import Verdict, combine
from unobserved.numerics.arrays import Floats, Seed

HIGHLY_SIGNIFICANT = 0.001


@dataclass(frozen=True, repr=False, eq=False)
class HSBStudy:
    """What the experiments found. Each table is described by the function of its name."""

    real: Fits
    twin: Fits  #: before its gaps were made, so that every fit has the same rows
    counts: pd.Series
    predictions: dict[str, pd.DataFrame]
    approximation: pd.DataFrame
    exact: dict[tuple[int, int], Floats]
    risk: pd.DataFrame
    ignoring_schools: pd.DataFrame
    icc: pd.Series

    @classmethod
    def run(
        cls,
        students: pd.DataFrame,
        schools: pd.DataFrame,
        *,
        strength: float = 100.0,
        spread: float = 0.05,
        draws: int = 20_000,
        replicates: int = 8,
        rng: Seed = 0,
    ) -> "HSBStudy":
        """Run every experiment, on the examples ``hsb600`` and ``hsb_schools`` and on the twin."""
        check_count("replicates", replicates)
        streams = iter(random_generator(rng).spawn(7))
        complete, gappy = hsb.twin(next(streams))
        real_model = (hsb.REAL_SCORES, list(hsb.REAL_BASE))
        twin_model = (hsb.quoted()["responses"], list(hsb.TWIN_STUDENT))
        real, twin = (
            Fits.run(
                table,
                model,
                strength=strength,
                spread=spread,
                draws=n,
                base=base,
                rng=next(streams),
            )
            for table, model, n, base in [
                (students, real_model, draws, hsb.REAL_BASE),
                (complete, twin_model, min(draws, SHORT), None),
            ]
        )
        imputed = fit_bayes(gappy, twin_model, prior="paper", imputations=3, rng=next(streams))
        return cls(
            real,
            twin,
            pd.concat({name: students[name].value_counts() for name in hsb.REAL_BASE}),
            {
                "Real": predictions(real.vague, hsb.REAL_STUDENT),
                "Twin": predictions(imputed, hsb.TWIN_STUDENT),
            },
            *simulations.approximation(next(streams)),
            simulations.risk(replicates, next(streams)),
            *ignoring_schools(schools, next(streams)),
        )

    def verdicts(self) -> dict[str, Verdict]:
        """On each claim of the paper. The twin judges only the sampler, which it cannot flatter."""
        shift, inside = (self.approximation[key].unstack() for key in ("shift", "inside"))
        gains = [shift.at[p, 20] - shift.at[p, 5000] for p in shift.index]
        gains += [shift.at[10, n] - shift.at[3, n] for n in (20, 100)]
        significant = self.real.tests().drop(columns="Together") < HIGHLY_SIGNIFICANT
        regressions, terms = significant.loc[ALL_TERMS].values, significant.drop(ALL_TERMS).values
        narrowing = self.real.narrowing()
        further = narrowing["Variances"].iloc[1:] - narrowing.at["Vague", "Variances"]
        return {
            "improves": combine(gain.above(0) for gain in gains),
            "accurate": combine(x.within(0.92, 0.98) for x in inside.loc[:, 500:].to_numpy().flat),
            "memory, real": _forgets(self.real.autocorrelations()),
            "memory, twin": _forgets(self.twin.autocorrelations()),
            "significance": combine([bool(regressions.all()), bool(terms.mean() > 0.9)]),
            "variances": combine(move.above(0) for move in self.real.moves()),
            "covariances": narrowing["Covariances"]["Vague"].above(0),
            "informative": combine(each.above(0) for each in further),
            "total": self.real.total_ratio().above(1.1),
            "example": None,
        }


def _forgets(autocorrelations: pd.DataFrame) -> Verdict:
    return combine(each.below(0.1) for each in autocorrelations.loc[5])
