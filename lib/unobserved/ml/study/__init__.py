"""The data, experiments and verdicts of the `returns` study."""

from unobserved.ml.study.claims import Study
from unobserved.ml.study.histories import CORRELATION, MARKET, monthly_returns

__all__ = ["CORRELATION", "MARKET", "Study", "monthly_returns"]
