"""The data, experiments and verdicts of the `returns` study."""

from unobserved.ml.study.claims import ReturnsStudy
from unobserved.ml.study.histories import CORRELATION, MARKET, monthly_returns

__all__ = ["CORRELATION", "MARKET", "ReturnsStudy", "monthly_returns"]
