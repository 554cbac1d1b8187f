"""Experiments that score a fusion, and the complete surveys, real and synthetic, that they part."""

from unobserved.fusion.study.experiments import (
    CONTENDERS,
    NEED_BOTH,
    compare,
    coverage,
    estimates,
    fuse_split,
    learning_curve,
    score,
)

__all__ = [
    "CONTENDERS",
    "NEED_BOTH",
    "compare",
    "coverage",
    "estimates",
    "fuse_split",
    "learning_curve",
    "score",
]
