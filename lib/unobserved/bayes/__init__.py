"""Bayesian multivariate regression, with a normal prior on log Σ (Sinay and Hsu 2014).

The rows of Y = XB + E have independent errors N(0, Σ). The usual inverse-Wishart prior has one
number for how sure we are of the whole of Σ. But the matrix logarithm A = log Σ may be any
symmetric matrix, so its distinct entries can take any normal prior, and can learn from each other:

    diagonal of A ~ N(μ₁, σ₁²),      above the diagonal ~ N(μ₂, σ₂²),

with μ and σ estimated too. Where the correlations are alike, σ₂ comes out small and they are pulled
together; where they differ, it comes out large and they are left alone. That pays when rows are
few for the number of responses, and makes no difference when they are many.

The caveat is units: A does not simply shift when one response is rescaled, so the paper's prior
suits only responses on one scale. The default divides each by its residual standard deviation,
and pools only the entries off the diagonal.

Missing responses are drawn inside the sampler. Missing covariates are imputed several times, in
agreement with the model unless the data reject it, and the draws mixed. Both assume that whether a
value is missing depends only on what was observed. `clusters` gives each cluster an intercept, and
`robust` rescales the tables where the model's variances are wrong.

`fit_bayes` samples the posterior and `fit_classical` gives least squares with its tests.
`leonard_hsu` and `log_likelihood` are the quadratic approximation and what it approximates, in
the order of `pack`.
"""

from unobserved.bayes.classical import ClassicalFit, fit_classical
from unobserved.bayes.fit import fit_bayes
from unobserved.bayes.logcov import leonard_hsu, log_likelihood, pack, unpack
from unobserved.bayes.priors import IntraClass, InverseGamma, InverseWishart, Normal
from unobserved.bayes.result import BayesFit

__all__ = [
    "BayesFit",
    "ClassicalFit",
    "IntraClass",
    "InverseGamma",
    "InverseWishart",
    "Normal",
    "fit_bayes",
    "fit_classical",
    "leonard_hsu",
    "log_likelihood",
    "pack",
    "unpack",
]
