"""The data and experiments of the `returns` study."""

from unobserved.ml.study.returns import (
    MECHANISMS,
    RESIDUAL_CORR,
    compare_fills,
    monthly_returns,
    saddle_table,
    simulate_gaps,
    summarize_gaps,
)

__all__ = [
    "MECHANISMS",
    "RESIDUAL_CORR",
    "compare_fills",
    "monthly_returns",
    "saddle_table",
    "simulate_gaps",
    "summarize_gaps",
]
