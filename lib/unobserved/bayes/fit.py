"""`fit_bayes`: check the options, sample until the chains mix, and label the draws."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from unobserved.bayes.chains import SAMPLERS, Draws, Gibbs
from unobserved.bayes.data import Data, prepare, read_regression
from unobserved.bayes.diagnostics import MAX_RHAT, MIN_ESS, worst
from unobserved.bayes.priors import Normal, Prior, choose_prior
from unobserved.bayes.result import BayesFit, upper_triangle
from unobserved.core.design import Formula
from unobserved.core.errors import (
    ConvergenceWarning,
    InputError,
    check_choice,
    check_count,
    check_limit,
    check_share,
    warn,
)
from unobserved.numerics.arrays import Seed
from unobserved.numerics.threads import single_threaded

MAX_CHAINS = 64
MAX_ITERATIONS = 100_000_000
MAX_STORED = 250_000_000  # numbers: 2 GB
MAX_AUTO_THIN = 16


@single_threaded
def fit_bayes(
    table: pd.DataFrame,
    formula: Formula = None,
    *,
    prior: str | Prior = "standardized",
    coef_prior: Normal | None = None,
    sampler: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    burn_in: int | None = None,
    thin: int | None = None,
    imputations: int = 20,
    categorical: str | Iterable[Hashable] = (),
    base: Mapping[Any, object] | None = None,
    level: float = 0.95,
    rng: Seed = 0,
) -> BayesFit:
    """Bayesian regression of several responses on the same covariates, with gaps in either.

    Parameters
    ----------
    table, formula
        As in ``"read + math ~ ses + sex"``, or ``(["read", "math"], ["ses", "sex"])``.
    prior
        On Σ: ``"standardized"``, which ignores units; ``"paper"``; ``"conjugate"``; or an
        `IntraClass`, `Normal` or `InverseWishart` of your own.
    coef_prior
        A `Normal` on the coefficients, in place of the flat prior.
    sampler
        ``"auto"`` takes ``"independence"`` where the data outweigh the prior, and otherwise
        ``"hamiltonian"``. ``"paper"`` is the published Metropolis-within-Gibbs sampler.
    draws, chains
        How many draws each chain keeps, and how many chains there are.
    burn_in, thin
        Iterations that each walker discards first, and iterations to a kept draw. By default
        both grow until the chains mix, except under ``sampler="paper"``.
    imputations
        How many times missing covariates are imputed. The draws mix them equally.
    categorical, base
        Columns of numbers that are codes, and ``{column: its base level}``.
    level
        The probability in each interval.

    Examples
    --------
    >>> import unobserved as uo
    >>> fit = uo.fit_bayes(uo.example("hsb600"), "read + write + math ~ ses + gender")
    >>> fit.posterior["cov"].shape
    (4, 1000, 3, 3)
    """
    _check_options(coef_prior, sampler, draws, chains, burn_in, thin, imputations)
    check_share("level", level)
    table, model, y = read_regression(table, formula, categorical, base)
    k, p = len(model.design.terms), len(model.responses)
    remedy = "Keep fewer draws, with more thinning if need be."
    check_limit("numbers to store", chains * draws * p * (k + p), MAX_STORED, remedy)
    chosen, generator = choose_prior(prior, p), np.random.default_rng(rng)

    with np.errstate(all="ignore"):  # a wild proposal may overflow, and is then refused
        data = prepare(table, model, y, min(imputations, draws // 2), generator)
        shape = (_strands(data, coef_prior, draws, chains), chains)
        gibbs = Gibbs(data, chosen, coef_prior, sampler, shape, generator)
        growing = thin is None and sampler != "paper"
        thin = thin or 1
        burnt = _burn_in(gibbs) if burn_in is None else burn_in
        gibbs.burn(burnt)
        while True:
            sample = gibbs.sample(draws, thin)
            rhat, ess = _mixing(sample, gibbs)
            share = ess / (chains * draws)
            settled = share > 0.35 and (rhat < 1.008 or ess < 1000)
            if settled or not growing or thin == MAX_AUTO_THIN:
                break
            # What was drawn so far becomes burn-in.
            del sample
            gibbs.burn(_burn_in(gibbs))
            burnt += thin * math.ceil(draws / shape[0]) + _burn_in(gibbs)
            thin = min(max(thin + 1, math.ceil(thin * 0.6 / np.fmax(share, 0.01))), MAX_AUTO_THIN)

    converged = bool(rhat < MAX_RHAT and ess >= MIN_ESS)
    if not converged:
        _warn_of_mixing(rhat, ess, sample.acceptance, gibbs.walkers.name)
    return BayesFit(data, sample, gibbs.walkers.name, burnt, thin, converged, level)


def _check_options(
    coef_prior: object,
    sampler: str,
    draws: int,
    chains: int,
    burn_in: int | None,
    thin: int | None,
    imputations: int,
) -> None:
    if not isinstance(coef_prior, Normal | None):
        raise InputError(f"coef_prior must be None or a bayes.Normal, not {coef_prior!r}.")
    check_choice("sampler", sampler, ["auto", *SAMPLERS])
    check_count("draws", draws, least=8)
    check_count("chains", chains)
    check_count("burn_in", 0 if burn_in is None else burn_in, least=0)
    check_count("thin", 1 if thin is None else thin)
    check_count("imputations", imputations, least=2)
    check_limit("chains", chains, MAX_CHAINS, "Run fewer, for longer.")
    iterations = chains * (draws * (thin or 1) + (burn_in or 0))
    check_limit("iterations", iterations, MAX_ITERATIONS, "Lower draws, thin or burn_in.")


def _strands(data: Data, coef_prior: Normal | None, draws: int, chains: int) -> int:
    """Enough walkers to share NumPy's cost per call, and no more, since each needs a burn-in."""
    if len(data.tables) > 1:
        return len(data.tables)
    size = max(len(data.responses), data.start.size // 4 if coef_prior else 0)
    walkers = 40 if size < 16 else 16 if size < 40 else 4
    return max(1, min(walkers // chains, draws // 20))


def _burn_in(gibbs: Gibbs) -> int:
    """Walkers start from an approximation to the posterior, so a short burn-in does."""
    if gibbs.collapsed and gibbs.walkers.name in ("independence", "conjugate"):
        return 15 if gibbs.gaps else 8
    return max(25, 400 // math.prod(gibbs.shape))


def _mixing(sample: Draws, gibbs: Gibbs) -> tuple[float, float]:
    """The worst R-hat and effective size. With complete data, B given Σ is an exact fresh draw."""
    figures = [worst(sample.cov, upper_triangle(len(gibbs.unit)), sample.imputation)]
    if gibbs.gaps or gibbs.coef_prior is not None:
        figures.append(worst(sample.coef, np.arange(gibbs.data.start.size), sample.imputation))
    rhats, sizes = zip(*figures)
    return float(np.max(rhats)), float(np.min(sizes))


def _warn_of_mixing(rhat: float, ess: float, acceptance: float, sampler: str) -> None:
    remedy = "Raise draws."
    if sampler in ("paper", "independence") and acceptance < 0.5:
        remedy = f"This sampler accepted {acceptance:.0%} of its proposals: use sampler='auto'."
    warn(
        f"The chains mixed poorly, so the estimates are not reliable: R-hat reaches {rhat:.3f} "
        f"(it should be under {MAX_RHAT}), and the effective sample size falls to {ess:,.0f} (it "
        f"should be at least {MIN_ESS}). {remedy}",
        ConvergenceWarning,
    )
