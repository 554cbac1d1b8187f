"""Liu and Li's experiments, for the `simplex` and `hongite` studies."""

from unobserved.compositions.study.experiments import (
    PAPER,
    TITLES,
    beats,
    complete_parts,
    replicate,
    rises,
    row_by_row,
    score_rows,
    simulate,
    summarize,
    verdict,
)

__all__ = [
    "PAPER",
    "TITLES",
    "beats",
    "complete_parts",
    "replicate",
    "rises",
    "row_by_row",
    "score_rows",
    "simulate",
    "summarize",
    "verdict",
]
