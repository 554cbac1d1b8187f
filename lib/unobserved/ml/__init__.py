"""Maximum likelihood for a multivariate normal regression whose responses have gaps.

Row k is z_k ~ N(H_k b, C), and enters the likelihood through the cells that it has. Means and
covariance, common regressors, seemingly unrelated regressions and shared coefficients are all
choices of H_k. ECM (Meng and Rubin 1993) climbs to the maximum by filling each gap with its
conditional mean, and adding back the conditional covariance that this leaves out.

Its standard errors are a sandwich, which holds under unequal variances, weights and clusters.

The one assumption that the data cannot check is that cells are *missing at random*: whether a cell
is missing may depend on what was observed, but not on its own value. Returns before a listing
qualify. Values removed for passing a threshold do not, and bias every estimate.

==================  =========================================================================
`fit_ml`            the fit: estimates, standard errors, conditional means and imputations
`missing_patterns`  where the gaps are
`mcar_test`         whether they fall completely at random (Little 1988)
`lr_test`           whether a smaller model will do
`rubin`             pool your own estimates over completed tables
==================  =========================================================================
"""

from unobserved.imputation.completed import Imputations
from unobserved.imputation.pooling import Pooled, rubin
from unobserved.ml import study
from unobserved.ml.diagnostics import ChiSquared, lr_test, mcar_test
from unobserved.ml.fit import fit_ml
from unobserved.ml.gaps import Gaps, missing_patterns
from unobserved.ml.result import MLFit

__all__ = [
    "ChiSquared",
    "Gaps",
    "Imputations",
    "MLFit",
    "Pooled",
    "fit_ml",
    "lr_test",
    "mcar_test",
    "missing_patterns",
    "rubin",
    "study",
]
