"""Experiments that score a fusion, and the complete surveys, real and synthetic, that they part."""

from unobserved.fusion.study.claims import FORM_LEVEL, check_form, measure, verdicts
from unobserved.fusion.study.contenders import CONTENDERS, SLOW, fuse_split
from unobserved.fusion.study.experiments import (
    across_dependence,
    choices,
    compare,
    coverage,
    estimates,
    intervals,
    learning_curve,
    replicate,
    score,
)

__all__ = [
    "CONTENDERS",
    "FORM_LEVEL",
    "SLOW",
    "across_dependence",
    "check_form",
    "choices",
    "compare",
    "coverage",
    "estimates",
    "fuse_split",
    "intervals",
    "learning_curve",
    "measure",
    "replicate",
    "score",
    "verdicts",
]
