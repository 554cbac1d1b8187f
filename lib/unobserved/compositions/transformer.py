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
from unobserved.compositions.qualifiers import Qualifiers
from unobserved.compositions.units import Units
from unobserved.core.columns import Kinds
from unobserved.core.errors import InputError, check_choice
from unobserved.core.frames import as_table
from unobserved.numerics.arrays import Seed


class PartsImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Learn a model of the parts in `fit`, and fill any rows from it in `transform`.

    The options are those of `impute_parts`, with `method` "auto" or "em". Its result for the
    training rows is kept as `result_`. A DataFrame may hold text such as ``"<0.5"`` and columns
    that are not parts; an array holds numbers.

    Examples
    --------
    >>> from unobserved import example
    >>> rocks = example("hongite")
    >>> imputer = PartsImputer().fit(rocks[1:])
    >>> imputer.transform(rocks[:1].assign(albite=np.nan))["albite"].round(0).tolist()
    [49.0]
    """

    def __init__(
        self,
        *,
        method: str = "auto",
        parts: Sequence[Hashable] | None = None,
        total: float | str | None = "auto",
        limits: Limits = None,
        upper_limits: Limits = None,
        units: Units = None,
        qualifiers: Qualifiers = None,
        zeros: str = "refuse",
        negatives: str = "refuse",
        covariates: Sequence[Hashable] | None = None,
        kinds: Kinds = None,
        rng: Seed = 0,
    ) -> None:
        self.method = method
        self.parts = parts
        self.total = total
        self.limits = limits
        self.upper_limits = upper_limits
        self.units = units
        self.qualifiers = qualifiers
        self.zeros = zeros
        self.negatives = negatives
        self.covariates = covariates
        self.kinds = kinds
        self.rng = rng

    def fit(self, X: Any, y: object = None) -> Self:
        check_choice("method", self.method, MODELS)
        self.result_ = impute_parts(self._table(X, reset=True), long=None, **self.get_params())
        return self

    def transform(self, X: Any) -> pd.DataFrame | np.ndarray:
        check_is_fitted(self)
        table = self._table(X, reset=False).set_axis(self.result_.data.columns, axis=1)
        completed = self.result_.apply(table).data
        return completed if isinstance(X, pd.DataFrame) else completed.to_numpy()

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if hasattr(X, "columns"):
            return as_table(validate_data(self, X, skip_check_array=True, reset=reset))
        checks = {"ensure_all_finite": "allow-nan", "ensure_min_features": 2 if reset else 1}
        values = validate_data(self, X, reset=reset, dtype=float, **checks)
        if self.negatives == "refuse" and self.parts is None and (values < 0).any():
            raise InputError(
                "Negative values in data passed to PartsImputer. Say what they mean with "
                "`negatives`, or name the columns that are `parts`."
            )
        return pd.DataFrame(values)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.positive_only = True
        return tags
