"""The simulations of the `hsb` study. All the data made here are synthetic."""

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from unobserved.bayes.fit import fit_bayes
from unobserved.bayes.logcov import LogCov, leonard_hsu
from unobserved.bayes.priors import IntraClass
from unobserved.bayes.result import BayesFit
from unobserved.core.errors import UnobservedWarning, check_count
from unobserved.numerics.arrays import Floats, Seed


def approximation(
    ps: Sequence[int] = (3, 5, 10), ns: Sequence[int] = (20, 100, 500, 5000), *, rng: Seed = 0
) -> tuple[pd.DataFrame, dict[tuple[int, int], Floats]]:
    """The exact likelihood of the first entry of log Σ, beside the Leonard-Hsu normal.

    S has entries 0.5^|i − j| at every n. Returns, for each (p, n), the largest gap between the two
    distribution functions and each sampler's acceptance under a flat prior; and the exact draws,
    in sds of the normal about its mean.
    """
    generator, flat = np.random.default_rng(rng), IntraClass(None, None)
    rows, exact = [], {}
    for p, n in itertools.product(ps, ns):
        scatter = _decaying(p)
        table = _rows_with(scatter, n, generator)
        ours = _quiet_fit(table, prior=flat, sampler="hamiltonian", rng=generator)
        theirs = _quiet_fit(table, prior=flat, sampler="paper", draws=200, rng=generator)
        centre, information = leonard_hsu(scatter, n)
        draws = LogCov.of(ours.posterior["cov"].to_numpy()).matrix[..., 0, 0].ravel()
        exact[p, n] = z = np.sort(draws - centre[0]) / np.sqrt(np.linalg.inv(information)[0, 0])
        gap = np.abs(ndtr(z) - (np.arange(len(z)) + 0.5) / len(z)).max()
        rows.append((p, n, z.mean(), gap, theirs.acceptance, ours.acceptance))
    return pd.DataFrame(rows, columns=["p", "n", "shift", "gap", "paper", "hamiltonian"]), exact


def risk(
    p: int = 6, ns: Sequence[int] = (12, 30, 100, 600), *, replicates: int = 10, rng: Seed = 0
) -> pd.DataFrame:
    """The loss of three estimates of a known Σ, for each of some simulated samples.

    The loss is the Kullback-Leibler divergence of N(0, estimate) from N(0, Σ), whose expectation
    the posterior mean makes least.
    """
    check_count("replicates", replicates)
    generator, rows = np.random.default_rng(rng), []
    for n, replicate in itertools.product(ns, range(replicates)):
        factors = generator.standard_normal((p, p + 2))
        truths = {
            "Equal correlations": (1 + np.eye(p)) / 2,
            "Decaying correlations": _decaying(p),
            "No pattern": np.corrcoef(factors),
        }
        for name, truth in truths.items():
            table = pd.DataFrame(generator.multivariate_normal(np.zeros(p), truth, n))
            estimates = {"Sample covariance": table.cov()}
            for label, prior in {"Inverse-Wishart": "conjugate", "Log Σ": "standardized"}.items():
                estimates[label] = _quiet_fit(table, prior=prior, draws=100, rng=generator).cov
            for label, estimate in estimates.items():
                ratio = np.linalg.solve(estimate, truth)
                loss = (np.trace(ratio) - np.linalg.slogdet(ratio)[1] - p) / 2
                rows.append((name, n, replicate, label, loss))
    return pd.DataFrame(rows, columns=["truth", "n", "replicate", "estimator", "loss"])


def autocorrelations(fit: BayesFit, lags: int = 20) -> pd.DataFrame:
    """The mean autocorrelation over the chains of a coefficient, a variance and a covariance."""
    from arviz_stats.base import array_stats

    coef, cov, (first, second, *_) = fit.posterior["coef"], fit.posterior["cov"], fit.responses
    series = {
        f"{fit.terms[1]} on {first}": coef[..., 1, 0],
        f"Variance of {first}": cov[..., 0, 0],
        f"Covariance of {first}, {second}": cov[..., 0, 1],
    }
    means = {name: array_stats.autocorr(each.values).mean(axis=0) for name, each in series.items()}
    return pd.DataFrame(means).rename_axis("lag").iloc[1 : lags + 1]


def layout(tidy: pd.DataFrame, down: str, cell: str = "{:.1f} ({:.1f})") -> pd.DataFrame:
    """A tidy table as the paper prints one: each mean and sd in a `cell`, the responses across."""
    texts = [cell.format(*pair).replace("-", "−") for pair in zip(tidy["estimate"], tidy["se"])]
    table = tidy.assign(text=texts).pivot(index=down, columns="response", values="text").fillna("")
    return table.loc[tidy[down].unique(), tidy["response"].unique()].rename_axis(" ")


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
