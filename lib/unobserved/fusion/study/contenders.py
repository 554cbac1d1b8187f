"""The estimators that a study compares, each from a split survey to its table of P(b | m).

The paper's are run as it has them: logits with straight lines, and hot decks in both directions.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from unobserved.core.errors import DataWarning
from unobserved.fusion.fit import fuse
from unobserved.fusion.result import Fusion
from unobserved.fusion.study.surveys import Split
from unobserved.numerics.arrays import Seed


def fuse_split(split: Split, **options: Any) -> Fusion:
    """Fuse a split, quietly: a rare level falls in one file by chance, which is no news."""
    both = split.both if options.get("method", "auto") in ("auto", "lambda", "pooled") else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        return fuse(split.left, split.right, both=both, **options)


def margins(split: Split, rng: Seed = 0) -> pd.DataFrame:
    """Each product's overall share, for every audience."""
    return split.actual * 0 + split.left[split.hidden.left].mean().to_numpy()[:, None]


def _counted(split: Split, rng: Seed) -> pd.DataFrame:
    return split.hidden.table(split.both).fillna(margins(split))


def _paper(split: Split, **options: Any) -> pd.DataFrame:
    return fuse_split(split, curves=False, **options).conditional


def _whole_sample(split: Split, rng: Seed) -> pd.DataFrame:
    return _paper(split.hidden.whole(), method="direct", rng=rng)


def _hot_deck(split: Split, **options: Any) -> pd.DataFrame:
    """Complete each file from the other, and count the table on the two together."""
    turned = replace(split, left=split.right, right=split.left)
    forth, back = (fuse_split(each, curves=False, **options) for each in (split, turned))
    joint = len(split.right) * forth.joint + len(split.left) * back.joint.T
    return joint / (len(split.right) * forth.margins[1] + len(split.left) * back.margins[0])


def _pooled(split: Split, rng: Seed) -> pd.DataFrame:
    return fuse_split(split, method="pooled", rng=rng).conditional


def _pooled_alone(split: Split, rng: Seed) -> pd.DataFrame:
    return _pooled(replace(split, both=None), rng)


CONTENDERS: dict[str, Callable[..., pd.DataFrame]] = {
    "Independence": margins,
    "Exact hot deck": partial(_hot_deck, method="exact"),
    "Distance hot deck": partial(_hot_deck, method="nearest"),
    "Direct": partial(_paper, method="direct"),
    "Direct, whole sample": _whole_sample,
    "Joint": partial(_paper, method="joint"),
    "Direct, boosting": partial(_paper, method="direct", learner="boosting"),
    "Direct, full Bayes": partial(_paper, method="direct", learner="bayes", draws=200),
    "Multiple imputation": partial(_paper, method="imputation", imputations=2),
    "Pooled, files alone": _pooled_alone,
    "Joint rows alone": _counted,
    "λ": partial(_paper, method="lambda"),
    "Pooled": _pooled,
}
NEED_BOTH = ("Joint rows alone", "λ")
SLOW = ("Direct, boosting", "Direct, full Bayes")
