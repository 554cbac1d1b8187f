"""The simulations of the `hsb` study. All the data made here are synthetic."""

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from unobserved.bayes.fit import fit_bayes
from unobserved.bayes.logcov import LogCov, leonard_hsu
from unobserved.bayes.priors import IntraClass
from unobserved.bayes.result import BayesFit
from unobserved.bayes.study.batches import batch_means
from unobserved.core.errors import UnobservedWarning
from unobserved.core.verdicts import Measured
from unobserved.numerics.arrays import Floats

PRIORS = {"Vague": "paper", "Standardised": "standardized", "Inverse-Wishart": "conjugate"}


def approximation(
    rng: np.random.Generator,
    ps: Sequence[int] = (3, 5, 10),
    ns: Sequence[int] = (20, 100, 500, 5000),
) -> tuple[pd.DataFrame, dict[tuple[int, int], Floats]]:
    """The exact likelihood of the first entry of log Σ, beside the Leonard-Hsu normal.

    S has entries 0.5^|i − j| at every n. The table has, for each (p, n), the `Measured` shift of
    the exact mean and the share of the exact likelihood in the normal's middle 95%, and each
    sampler's acceptance under a flat prior. The shift and the exact draws, which are returned too,
    are in sds of the normal about its mean.
    """
    flat, rows, exact = IntraClass(None, None), {}, {}
    for p, n in itertools.product(ps, ns):
        scatter = _decaying(p)
        table = _rows_with(scatter, n, rng)
        ours = _quiet_fit(table, prior=flat, sampler="hamiltonian", rng=rng)
        theirs = _quiet_fit(table, prior=flat, sampler="paper", draws=200, rng=rng)
        centre, information = leonard_hsu(scatter, n)
        draws = LogCov.of(ours.posterior["cov"].to_numpy()).matrix[..., 0, 0]
        z = (draws - centre[0]) / np.sqrt(np.linalg.inv(information)[0, 0])
        exact[p, n] = z.ravel()
        rows[p, n] = {
            "shift": Measured.mean(batch_means(z)),
            "inside": Measured.mean(batch_means(np.abs(z) < ndtri(0.975))),
            "paper": theirs.acceptance,
            "hamiltonian": ours.acceptance,
        }
    return pd.DataFrame(rows).T.infer_objects().rename_axis(["p", "n"]), exact


def risk(
    replicates: int, rng: np.random.Generator, p: int = 6, ns: Sequence[int] = (12, 100)
) -> pd.DataFrame:
    """Each prior's loss in estimating a known Σ, as a `Measured` share of the sample covariance's.

    The loss is the Kullback-Leibler divergence of N(0, estimate) from N(0, Σ), whose expectation
    the posterior mean makes least. The shares are averaged, and not the losses, whose long tail
    in small samples would hide their error. Rows are (n, truth).
    """
    equal, sds, rows = (1 + np.eye(p)) / 2, np.geomspace(1, 100, p), []
    for n, _ in itertools.product(ns, range(replicates)):
        truths = {
            "Equal": equal,
            "Decaying": _decaying(p),
            "No pattern": np.corrcoef(rng.standard_normal((p, p + 2))),
            "Mixed units": equal * np.outer(sds, sds),
        }
        for name, truth in truths.items():
            table = pd.DataFrame(rng.multivariate_normal(np.zeros(p), truth, n))
            fits = [_quiet_fit(table, prior=prior, draws=100, rng=rng) for prior in PRIORS.values()]
            ratios = np.linalg.solve([table.cov(), *(fit.cov for fit in fits)], truth)
            rows.append((n, name, *(np.linalg.trace(ratios) - np.linalg.slogdet(ratios)[1] - p)))
    losses = pd.DataFrame(rows, columns=["n", "truth", "Sample", *PRIORS])
    shares = {
        case: [Measured.mean(each[prior] / each["Sample"]) for prior in PRIORS]
        for case, each in losses.groupby(["n", "truth"], sort=False)
    }
    return pd.DataFrame(shares, list(PRIORS)).T.rename_axis(["n", "truth"])


def _decaying(p: int) -> Floats:
    return 0.5 ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))


def _rows_with(scatter: Floats, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """n + 1 rows whose sample covariance is exactly `scatter`."""
    noise = rng.standard_normal((n + 1, len(scatter)))
    orthonormal = np.linalg.qr(noise - noise.mean(axis=0))[0]
    return pd.DataFrame(orthonormal @ np.linalg.cholesky(n * scatter).T)


def _quiet_fit(table: pd.DataFrame, **options: Any) -> BayesFit:
    """A fit that may be short, or is meant to show a collapse, so has nothing to warn of."""
    with warnings.catch_warnings(action="ignore", category=UnobservedWarning):
        return fit_bayes(table, list(table), thin=1, **options)
