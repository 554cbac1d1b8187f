"""`impute_parts` as a step of a scikit-learn pipeline."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from unobserved.compositions.fit import impute_parts
from unobserved.compositions.limits import Limits
from unobserved.compositions.methods import MODELS
from unobserved.core.errors import check_choice
from unobserved.numerics.arrays import Seed


class PartsImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Learn a model of the parts in `fit`, and fill any rows from it in `transform`.

    The options are those of `impute_parts`, with `method` "auto" or "em". Its result for the
    training rows is kept as `result_`.
    """

    def __init__(
        self,
        *,
        method: str = "auto",
        parts: Sequence[Hashable] | None = None,
        total: float | str | None = "auto",
        limits: Limits = None,
        zeros: str = "refuse",
        rng: Seed = 0,
    ) -> None:
        self.method = method
        self.parts = parts
        self.total = total
        self.limits = limits
        self.zeros = zeros
        self.rng = rng

    def fit(self, X: Any, y: object = None) -> Self:
        check_choice("method", self.method, MODELS)
        validate_data(self, X, skip_check_array=True)
        self.result_ = impute_parts(pd.DataFrame(X), **self.get_params())
        return self

    def transform(self, X: Any) -> pd.DataFrame | np.ndarray:
        check_is_fitted(self)
        validate_data(self, X, skip_check_array=True, reset=False)
        if isinstance(X, pd.DataFrame):
            return self.result_.apply(X).data
        return self.result_.apply(
            pd.DataFrame(X, columns=self.result_.data.columns)
        ).data.to_numpy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.positive_only = True
        return tags
