"""The data, experiments and verdicts of the `hsb` study."""

from unobserved.bayes.study.claims import HSBStudy
from unobserved.bayes.study.hsb import PAPER_FILE, TWIN_STUDENT, quoted, twin

__all__ = ["PAPER_FILE", "TWIN_STUDENT", "HSBStudy", "quoted", "twin"]
