"""The experiments and the synthetic twin of the `hsb` study."""

from unobserved.bayes.study.experiments import approximation, autocorrelations, layout, risk
from unobserved.bayes.study.hsb import PAPER_FILE, TWIN_LEVELS, TWIN_STUDENT, quoted, twin

__all__ = [
    "PAPER_FILE",
    "TWIN_LEVELS",
    "TWIN_STUDENT",
    "approximation",
    "autocorrelations",
    "layout",
    "quoted",
    "risk",
    "twin",
]
