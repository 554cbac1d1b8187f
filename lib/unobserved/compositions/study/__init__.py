"""Liu and Li's experiments, for the `simplex` and `hongite` studies."""

from unobserved.compositions.study.claims import (
    RANKINGS,
    changes_the_best,
    compare_rows,
    compare_runs,
    judge_collinearity,
    verdicts,
)
from unobserved.compositions.study.contenders import PAPER, TITLES
from unobserved.compositions.study.hongite import (
    across_neighbours,
    complete_parts,
    row_by_row,
    score_rows,
)
from unobserved.compositions.study.simplex import SHARED_TABLES, replicate, simulate, summarize

__all__ = [
    "PAPER",
    "RANKINGS",
    "SHARED_TABLES",
    "TITLES",
    "across_neighbours",
    "changes_the_best",
    "compare_rows",
    "compare_runs",
    "complete_parts",
    "judge_collinearity",
    "replicate",
    "row_by_row",
    "score_rows",
    "simulate",
    "summarize",
    "verdicts",
]
