"""Data fusion: how the targets of two surveys go together, when nobody answered both.

One survey records purchases b and common variables x; another records media m and the same x.
Gilula, McCulloch and Rossi (2006) match no respondents. They fit p_b(x) and p_m(x), assume that b
and m are independent given x, and average:

    joint     P(b, m)  = the mean of p_b(x) p_m(x) over both files
    direct    P(b | m) = the mean of p_b(x) over the respondents with m

Nothing in the two files can test that assumption, and on real surveys it is the larger error:
people have tastes that their demographics do not show. The default, the pooled estimator, gives
that dependence a prior from what the files do show (`prior`), and updates it with any respondents
who answered both (`pooled`). Its intervals include the doubt that remains.

`fuse` is the one call, and `Fusion` its result. `hobbies`, `bmrb_twin` and `simulate` give complete
surveys to split, so that a fusion can be scored; `study` runs such experiments.

The files, in the order in which `fit` uses them:

    reading    roles, targets, common, curves, data
    models     logit (by quasinewton), full_bayes, learners, models
    estimates  methods; prior, joint_rows and pooled; pairwise (λ); hotdeck
    intervals  uncertainty, resampling, tables
    result     diagnostics; audiences and media; records and fidelity (the fused file)
"""

from unobserved.fusion.fit import fuse
from unobserved.fusion.media import price_list
from unobserved.fusion.result import Fusion
from unobserved.fusion.study.surveys import Split, Survey, hobbies
from unobserved.fusion.study.synthetic import bmrb_twin, simulate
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
