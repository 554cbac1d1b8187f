"""Data fusion: how the targets of two surveys go together, when nobody answered both.

One survey records purchases b and common variables x; another records media m and the same x.
Gilula, McCulloch and Rossi (2006) match no respondents. They fit p_b(x) and p_m(x), assume that b
and m are independent given x, and average:

    joint     P(b, m)  = the mean of p_b(x) p_m(x) over both files
    direct    P(b | m) = the mean of p_b(x) over the respondents with m

Nothing in the two files can test that assumption, and on real surveys it is the larger error:
people have tastes that their demographics do not show. So a result gives, beside each interval,
the range under plausible dependence and the Fréchet bounds.

A few respondents who answered both surveys change that. The paper's λ model learns each pair's
dependence from them alone. The pooled estimator, the default when there are such rows, shares what
they tell among all pairs, and so needs far fewer.

`fuse` is the one call, and `Fusion` its result. `hobbies`, `bmrb_twin` and `simulate` give complete
surveys to split, so that a fusion can be scored; `study` runs such experiments.
"""

from unobserved.fusion.fit import fuse
from unobserved.fusion.media import price_list
from unobserved.fusion.result import Fusion
from unobserved.fusion.twin import Split, Survey, bmrb_twin, hobbies, simulate
from unobserved.fusion.uncertainty import IndependenceTest

__all__ = [
    "Fusion",
    "IndependenceTest",
    "Split",
    "Survey",
    "bmrb_twin",
    "fuse",
    "hobbies",
    "price_list",
    "simulate",
]
