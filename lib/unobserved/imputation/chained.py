"""Imputing covariates by chained equations (van Buuren and Groothuis-Oudshoorn 2011).

Each column with gaps is regressed in turn on all the others, and its gaps are redrawn with the
regression's own uncertainty: numbers by predictive mean matching, so that only values that were
observed appear, and categories by multinomial logistic regression. The responses take part as
predictors, since leaving them out would pull every coefficient toward zero.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve, solve_triangular

from unobserved.core.columns import Columns
from unobserved.core.errors import InputError, check_count, check_limit
from unobserved.core.frames import to_numbers
from unobserved.numerics.arrays import Floats, Ints, Seed

MAX_IMPUTATIONS = 1_000
MAX_PREDICTORS = 2_000
"""Numeric columns and category levels, together."""

_BURN_IN = 5  # sweeps before the first that count
_SPACING = 5  # sweeps from one completed table to the next
_DONORS = 5
_RIDGE = 1e-6  # a share of the sum of squares, against collinear predictors
_LOGIT_PRECISION = 0.04  # a prior sd of 5 keeps a separated category finite
_MAX_LOGIT_SIZE = 300  # coefficients; a larger model gives way to discriminant analysis


def impute_chained(
    table: pd.DataFrame,
    covariates: Sequence[Hashable],
    responses: Sequence[Hashable] = (),
    *,
    categorical: Collection[Hashable] = (),
    imputations: int = 20,
    rng: Seed = 0,
) -> Iterator[pd.DataFrame]:
    """Copies of `table`, one at a time, with the gaps in `covariates` filled.

    The `responses` inform the imputation and keep their own gaps. A covariate is a category if it
    does not hold numbers, or is listed in `categorical`. Types, labels and row order survive.
    """
    check_count("imputations", imputations, least=2)
    check_limit("imputations", imputations, MAX_IMPUTATIONS, "Twenty are usually enough.")
    generator = np.random.default_rng(rng)
    columns: list[_Column] = []
    for name in covariates:
        is_number = name not in categorical and Columns(table)[name].numeric
        columns.append(_Number(table[name]) if is_number else _Category(table[name]))
    columns += [_Response(table[name]) for name in responses]
    width = 1 + sum(column.width for column in columns)
    check_limit("columns and levels to impute from", width, MAX_PREDICTORS, "Merge rare levels.")

    values, start = np.ones((len(table), width)), 1
    for column in columns:
        column.place(values, start, generator)
        start += column.width
    return _tables(table, columns, values, imputations, generator)


def _tables(
    table: pd.DataFrame,
    columns: list["_Column"],
    values: Floats,
    imputations: int,
    rng: np.random.Generator,
) -> Iterator[pd.DataFrame]:
    incomplete = [column for column in columns if len(column.gaps)]
    gram = values.T @ values
    for number in range(imputations):
        for _ in range(_SPACING + (0 if number else _BURN_IN)):
            for column in incomplete:
                # Only the rows with a gap change, so only they are taken out and put back.
                rows = values[column.gaps]
                gram -= rows.T @ rows
                rows[:, column.own] = values[column.gaps, column.own] = column.draw(
                    values, rows, gram, rng
                )
                gram += rows.T @ rows
        completed = table.copy(deep=False)
        for column in incomplete:
            if not isinstance(column, _Response):
                source = np.arange(len(table))
                source[column.gaps] = column.donors
                completed[column.name] = table[column.name].array.take(source)
        yield completed


class _Column:
    """A column's place among the predictors, and the rows whose values fill its gaps now."""

    width = 1

    def __init__(self, cells: pd.Series) -> None:
        self.name = cells.name
        missing = cells.isna().to_numpy()
        self.gaps, self.seen = np.flatnonzero(missing), np.flatnonzero(~missing)
        if not len(self.seen):
            raise InputError(f"Column {self.name!r} is empty, so cannot be imputed. Leave it out.")

    def place(self, values: Floats, start: int, rng: np.random.Generator) -> None:
        """Write the column into `values`, with its gaps filled from rows picked at random."""
        self.own = slice(start, start + self.width)
        self.others = np.r_[:start, start + self.width : values.shape[1]]
        self.donors: Ints = rng.choice(self.seen, len(self.gaps))
        values[self.seen, self.own] = self.encode()
        values[self.gaps, self.own] = values[self.donors, self.own]

    def encode(self) -> Floats:
        """The observed cells as predictors."""
        raise NotImplementedError

    def draw(self, values: Floats, rows: Floats, gram: Floats, rng: np.random.Generator) -> Floats:
        """New cells for the `rows` with a gap, given the cross-products `gram` of the rest."""
        raise NotImplementedError


class _Number(_Column):
    """Each gap takes the value of one of the five rows whose predictions are nearest its own."""

    def __init__(self, cells: pd.Series) -> None:
        super().__init__(cells)
        self.numbers = to_numbers(cells.to_frame())[self.seen]

    def encode(self) -> Floats:
        return (self.numbers - self.numbers.mean()) / (self.numbers.std() or 1.0)

    def regress(self, gram: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, float]:
        """Least-squares coefficients, then a posterior draw of them and of the residual sd."""
        order = np.r_[self.others, self.own]
        root = _ridged_root(gram[np.ix_(order, order)], len(self.seen))
        sd = root[-1, -1] / np.sqrt(rng.chisquare(max(len(self.seen) - len(self.others), 2)))
        noise = sd * rng.standard_normal(len(self.others))
        targets = np.column_stack([root[-1, :-1], root[-1, :-1] + noise])
        both = np.zeros((len(gram), 2))
        both[self.others] = solve_triangular(root[:-1, :-1].T, targets, check_finite=False)
        return both[:, 0], both[:, 1], sd

    def draw(self, values: Floats, rows: Floats, gram: Floats, rng: np.random.Generator) -> Floats:
        fitted, drawn, _ = self.regress(gram, rng)
        # A little noise breaks ties, so that all rows of one category can give their value.
        offered = (values @ fitted)[self.seen] + 1e-3 * rng.standard_normal(len(self.seen))
        wanted = rows @ drawn + 1e-3 * rng.standard_normal(len(rows))
        order = np.argsort(offered)
        offered, donors = offered[order], min(_DONORS, len(order))
        # The nearest are a run of the sorted predictions; it moves on at these midpoints.
        first = np.searchsorted((offered[:-donors] + offered[donors:]) / 2, wanted)
        self.donors = self.seen[order[first + rng.integers(donors, size=len(rows))]]
        return values[self.donors, self.own]


class _Response(_Number):
    """Gaps are drawn from the normal regression, which the analysis assumes of a response too."""

    def draw(self, values: Floats, rows: Floats, gram: Floats, rng: np.random.Generator) -> Floats:
        _, drawn, sd = self.regress(gram, rng)
        return (rows @ drawn + sd * rng.standard_normal(len(rows)))[:, None]


class _Category(_Column):
    """Each gap takes a level at random, with the probabilities that its row predicts."""

    def __init__(self, cells: pd.Series) -> None:
        super().__init__(cells)
        codes = pd.factorize(cells.iloc[self.seen])[0]
        # The commonest level is the base, and has no column.
        self.codes = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes]
        self.examples = self.seen[np.unique(self.codes, return_index=True)[1]]
        self.width = len(self.examples) - 1
        self.coef: Floats | None = None

    def encode(self) -> Floats:
        return (self.codes[:, None] == np.arange(1, self.width + 1)).astype(float)

    def draw(self, values: Floats, rows: Floats, gram: Floats, rng: np.random.Generator) -> Floats:
        if self.width:
            small = self.width * len(self.others) <= _MAX_LOGIT_SIZE
            score = self.logistic if small else self.discriminant
            scores = score(values[self.seen][:, self.others], rows[:, self.others], rng)
            self.donors = self.examples[np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)]
        return values[self.donors, self.own]

    def logistic(self, x: Floats, new: Floats, rng: np.random.Generator) -> Floats:
        """Log odds for `new`, from the normal approximation to the coefficients' posterior.

        Newton's method starts from the last sweep's fit, and from its curvature while that serves.
        """
        outcome = self.encode().T

        def fit(coef: Floats) -> tuple[float, Floats]:
            logits = coef @ x.T
            odds = np.exp(np.minimum(logits, 500))
            total = 1 + odds.sum(axis=0)
            penalty = _LOGIT_PRECISION / 2 * np.vdot(coef, coef)
            return np.vdot(outcome, logits) - np.log(total).sum() - penalty, odds / total

        first = self.coef is None
        coef = np.zeros((self.width, x.shape[1])) if self.coef is None else self.coef
        value, chances = fit(coef)
        for iteration in range(50):
            if first or iteration > 1:
                self.root = _logit_root(x, chances)
            slope = ((outcome - chances) @ x - _LOGIT_PRECISION * coef).ravel()
            step = cho_solve((self.root, True), slope, check_finite=False)
            if step @ slope < 0.02 * len(step):  # within a small part of a standard error
                coef = coef + step.reshape(coef.shape)
                break
            while (trial := fit(coef + step.reshape(coef.shape)))[0] < value:
                step /= 2
            coef, (value, chances) = coef + step.reshape(coef.shape), trial
        self.coef = coef
        noise = solve_triangular(self.root.T, rng.standard_normal(coef.size), check_finite=False)
        return np.pad(new @ (coef + noise.reshape(coef.shape)).T, [(0, 0), (1, 0)])

    def discriminant(self, x: Floats, new: Floats, rng: np.random.Generator) -> Floats:
        """Linear discriminant scores for `new`, fitted under Bayesian bootstrap weights."""
        weights = rng.exponential(size=len(x))
        member = (self.codes == np.arange(self.width + 1)[:, None]) * weights
        sizes = member.sum(axis=1)
        means = member @ x / sizes[:, None]
        within = (x - means[self.codes]) * np.sqrt(weights / weights.sum())[:, None]
        slopes = cho_solve((_ridged_root(within.T @ within, 1), True), (means - means[0]).T)
        return new @ slopes - ((means + means[0]) * slopes.T).sum(axis=1) / 2 + np.log(sizes)


def _ridged_root(gram: Floats, rows: int) -> Floats:
    """The Cholesky factor of cross-products over `rows` rows, whatever their rank."""
    # A column that is all zero here, such as a level that only the gaps have, gets a unit prior.
    ridge = np.where(np.diag(gram) > 1e-9, _RIDGE * rows, 1.0)
    return np.linalg.cholesky(gram + np.diag(ridge))


def _logit_root(x: Floats, chances: Floats) -> Floats:
    """The Cholesky factor of the information Σᵢ (diag πᵢ − πᵢπᵢᵀ) ⊗ xᵢxᵢᵀ, with the prior's."""
    k = x.shape[1]
    weighted = (chances.T[:, :, None] * x[:, None, :]).reshape(len(x), -1)
    information = _LOGIT_PRECISION * np.eye(weighted.shape[1]) - weighted.T @ weighted
    for start in range(0, len(information), k):
        block = slice(start, start + k)
        information[block, block] += x.T @ weighted[:, block]
    return np.linalg.cholesky(information)
