"""`fit_bayes`: check the options, sample until the chains mix, and label the draws."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from unobserved.bayes.chains import SAMPLERS, Gibbs, PosteriorDraws
from unobserved.bayes.data import RegressionData, prepare, read_regression
from unobserved.bayes.diagnostics import MAX_RHAT, MIN_ESS, SMALL, worst
from unobserved.bayes.prediction import MAX_STORED
from unobserved.bayes.priors import Normal, Prior, choose_prior
from unobserved.bayes.result import BayesFit, upper_triangle
from unobserved.core.columns import Kinds
from unobserved.core.design import Formula
from unobserved.core.errors import (
    ConvergenceWarning,
    InputError,
    check_choice,
    check_count,
    check_limit,
    check_share,
    option,
    random_generator,
    warn,
)
from unobserved.core.frames import as_table
from unobserved.core.progress import progress
from unobserved.core.sample import read_sample
from unobserved.numerics.arrays import Seed
from unobserved.numerics.threads import single_threaded

MAX_CHAINS = 64
MAX_ITERATIONS = 100_000_000
MAX_AUTO_THIN = 16


@single_threaded
def fit_bayes(
    table: pd.DataFrame,
    formula: Formula = None,
    *,
    cluster: Hashable | None = None,
    weights: Hashable | None = None,
    strata: Hashable | None = None,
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
    kinds: Kinds = None,
    level: float = 0.95,
    rng: Seed = 0,
) -> BayesFit:
    """Bayesian regression of several responses on the same covariates, with gaps in either.

    The model is Y = XB + E, with rows of E independent N(0, Σ), a flat prior on B, and a normal
    prior on log Σ. With `cluster` it is Y = XB + U[cluster] + E, with rows of U N(0, Ψ).

    Parameters
    ----------
    table, formula
        As in ``"read + math ~ ses + sex"``, or ``(["read", "math"], ["ses", "sex"])``.
    cluster
        A column that groups the rows, such as the school. Each group gets an intercept for each
        response, as with lme4's ``(1 | school)``.
    weights, strata
        Columns of a survey's design. With weights, the draws are of the weighted pseudo-posterior,
        clusters are sampling units without intercepts, and the tables have the design's variance.
        Each of these three may be ``"auto"``, for the column that plainly has that role.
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
    kinds
        Columns whose kind you state; see `unobserved.columns`.
    level, rng
        The probability in each interval, and a seed or Generator.

    Returns
    -------
    BayesFit

    References
    ----------
    Sinay, M. S. and Hsu, J. S. J. (2014). Bayesian inference of a multivariate regression model.
    Journal of Probability and Statistics, 673657.

    Examples
    --------
    >>> import unobserved as uo
    >>> fit = uo.fit_bayes(uo.example("hsb600"), "read + write + math ~ ses + gender")
    >>> fit.posterior["cov"].shape
    (4, 1000, 3, 3)
    >>> fit = uo.fit_bayes(uo.example("hsb_schools"), "math ~ 1", cluster="school")
    >>> fit.icc()["estimate"].round(2).tolist()
    [0.18]
    """
    _check_options(coef_prior, sampler, draws, chains, burn_in, thin, imputations)
    check_share("level", level)
    table = as_table(table)
    design: dict[str, Any] = {"weights": weights, "cluster": cluster, "strata": strata}
    model = read_regression(table, formula, categorical, base, kinds, design.values())
    k, p = len(model.design.terms), len(model.responses)
    survey = read_sample(
        table, **design, kinds=kinds, responses=model.responses, taken=model.design.columns
    )
    stored = chains * draws * p * (k + p + p * (survey.cluster is not None))
    check_limit("numbers to store", stored, MAX_STORED, "Keep fewer draws, thinned if need be.")
    chosen, generator = choose_prior(prior, p), random_generator(rng)

    with np.errstate(all="ignore"):  # a wild proposal may overflow, and is then refused
        imputations = min(imputations, draws // 2)
        data = prepare(table, model, survey, kinds=kinds, imputations=imputations, rng=generator)
        shape = (_subchains(data, coef_prior, draws, chains), chains)
        gibbs = Gibbs(data, chosen, coef_prior, sampler, shape, generator)
        growing = thin is None and sampler != "paper"
        thin, burnt, length = thin or 1, 0, math.ceil(draws / shape[0])
        burn_in = _burn_in(gibbs) if burn_in is None else burn_in
        while True:
            what = "Sampling again, thinned" if burnt else "Sampling"
            with progress(what, burn_in + thin * length) as advance:
                gibbs.burn(burn_in, advance)
                sample = gibbs.sample(draws, thin, advance)
            burnt += burn_in
            rhat, ess = _mixing(sample, gibbs)
            share = ess / (chains * draws)
            settled = share > 0.35 and (rhat < MAX_RHAT or ess < 1000)
            if settled or not growing or thin == MAX_AUTO_THIN:
                break
            # What was drawn so far becomes burn-in.
            del sample
            burnt, burn_in = burnt + thin * length, _burn_in(gibbs)
            thin = min(max(thin + 1, math.ceil(thin * 0.6 / np.fmax(share, 0.01))), MAX_AUTO_THIN)

    converged = bool(rhat < MAX_RHAT and ess >= MIN_ESS)
    if not converged:
        _warn_of_mixing(rhat, ess, sample.acceptance, sampler, draws)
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


def _subchains(data: RegressionData, coef_prior: Normal | None, draws: int, chains: int) -> int:
    """Enough walkers to share NumPy's cost per call, and no more, since each needs a burn-in."""
    if len(data.tables) > 1:
        return len(data.tables)
    size = max(len(data.responses), data.start.size // 4 if coef_prior else 0)
    walkers = 40 if size < 16 else 16 if size < 40 else 4 if coef_prior else 8
    return max(1, min(walkers // chains, draws // 20))


def _burn_in(gibbs: Gibbs) -> int:
    """Walkers start from an approximation to the posterior, so a short burn-in does."""
    if gibbs.collapsed and gibbs.walkers.name in ("independence", "conjugate"):
        return 25 if gibbs.clusters else 15 if gibbs.gaps else 8
    return max(25, 400 // math.prod(gibbs.shape))


def _mixing(sample: PosteriorDraws, gibbs: Gibbs) -> tuple[float, float]:
    """The worst R-hat and effective size over B, Σ and Ψ."""
    triangle, count = upper_triangle(len(gibbs.unit)), gibbs.data.start.size
    parameters = [(cov, triangle) for cov in (sample.cov, sample.between) if cov is not None]
    large = count + len(triangle) * len(parameters) > SMALL
    # With nothing latent, B given Σ is an exact fresh draw, which cannot fail in a long run.
    fresh = not (gibbs.gaps or gibbs.clusters or gibbs.coef_prior or len(gibbs.tables) > 1)
    if not (fresh and large and sample.cov.shape[1] >= 1000):
        parameters.append((sample.coef, np.arange(count)))
    return worst(parameters, sample.imputation, screen=large)


def _warn_of_mixing(rhat: float, ess: float, acceptance: float, sampler: str, draws: int) -> None:
    remedy = f"Raise draws, as with {option('draws', max(1000, 4 * draws))}."
    if sampler in ("paper", "independence") and acceptance < 0.5:
        auto = option("sampler", "auto")
        remedy = f"This sampler accepted {acceptance:.0%} of its proposals: use {auto}."
    warn(
        f"The chains mixed poorly, so the estimates are not reliable: R-hat reaches {rhat:.3f} "
        f"(it should be under {MAX_RHAT}), and the effective sample size falls to {ess:,.0f} (it "
        f"should be at least {MIN_ESS}). {remedy}",
        ConvergenceWarning,
    )
