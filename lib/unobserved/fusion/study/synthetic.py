"""Synthetic surveys with a known dependence, among them a twin of the paper's BMRB data.

Each target is a logit in the demographics whose logistic error is tied to the others' by a normal
copula. So the paper's logits are exactly right, and `dependence` alone breaks its assumption.
"""

import numpy as np
import pandas as pd
from scipy import special

from unobserved.core.errors import InputError, check_count, check_limit, random_generator
from unobserved.fusion.study.surveys import Survey
from unobserved.numerics.arrays import Floats, Seed
from unobserved.tables.examples import example

BMRB_ROWS = 24_497
MAX_ROWS = 2_000_000

_TRAITS = 3  # unobserved tastes behind each block of targets


def bmrb_twin(
    table: pd.DataFrame | None = None,
    *,
    dependence: float = 0.2,
    rows: int = BMRB_ROWS,
    rng: Seed = 0,
) -> Survey:
    """A synthetic survey with the paper's demographics, products, programmes and shares."""
    table = example("bmrb_table1") if table is None else table
    shares = table.set_index(["block", "name"])["percent"] / 100
    return simulate(
        shares["purchase"], shares["programme"], dependence=dependence, rows=rows, rng=rng
    )


def simulate(
    left: pd.Series, right: pd.Series, *, dependence: float, rows: int, rng: Seed = 0
) -> Survey:
    """A synthetic survey of yes/no targets with the given names and shares.

    `dependence`, from −1 to 1, is the correlation between the tastes behind the two blocks.
    """
    check_count("rows", rows, least=100)
    check_limit("rows to simulate", rows, MAX_ROWS, "Ask for fewer.")
    if not -1 <= dependence <= 1:
        raise InputError(f"dependence must be from -1 to 1, not {dependence}.")
    rng = random_generator(rng)
    people = demographics(rows, rng)
    scores = np.column_stack([_score(people[name]) for name in people])
    # Targets respond to the same few blends of demographics, led by age, and each to all a little.
    blends = rng.normal(0, 0.2, (scores.shape[1], 4))
    blends[:4] += np.eye(4)[[1, 0, 2, 3]]
    blends = scores @ blends
    blends /= blends.std(axis=0)
    tastes = rng.standard_normal((rows, _TRAITS))
    others = dependence * tastes + np.sqrt(1 - dependence**2) * rng.standard_normal(tastes.shape)
    answers = {}
    for shares, traits in ((left, tastes), (right, others)):
        for name, share in shares.items():
            odds = blends @ rng.normal(0, [0.45, 0.25, 0.25, 0.15])
            odds += scores @ rng.normal(0, 0.04, scores.shape[1])
            loadings = np.r_[rng.uniform(0.2, 0.6), rng.uniform(-0.35, 0.35, _TRAITS - 1)]
            own = np.sqrt(1 - loadings @ loadings) * rng.standard_normal(rows)
            liking = odds + special.logit(special.ndtr(traits @ loadings + own))
            answers[name] = (liking > np.quantile(liking, 1 - share)).astype(np.int64)
    data = pd.concat([people, pd.DataFrame(answers)], axis=1)
    return Survey(data, list(people), list(left.index), list(right.index))


def demographics(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """The paper's 19 demographics, for invented adults whose ages and means hang together."""

    def graded(names: list[str], lean: Floats, shares: list[float] | None = None) -> pd.Series:
        order = lean + rng.standard_normal(rows)
        cuts = np.cumsum(shares or [1 / len(names)] * len(names))[:-1]
        codes = np.searchsorted(np.quantile(order, cuts), order)
        return pd.Series(pd.Categorical.from_codes(codes, names, ordered=True))

    age = np.floor(15 + 75 * rng.beta(1.4, 2.0, rows))
    old, means = (age - 45) / 18, rng.standard_normal(rows)
    family = np.exp(-(((age - 36) / 13) ** 2))
    children = np.minimum(rng.poisson(np.outer([0.2, 0.3, 0.45, 0.5], family)), 2)
    adults = 1 + rng.binomial(3, special.expit(-0.6 - 0.4 * old))
    status = graded(["single", "married", "divorced", "widowed"], old, [0.24, 0.58, 0.08, 0.1])
    years = ["0-1", "2-4", "5-9", "10-19", "20+"]
    people = pd.DataFrame(
        {
            "Sex": graded(["male", "female"], 0.05 * old),
            "Age": age.astype(np.int64),
            "Social grade": graded(
                ["E", "D", "C2", "C1", "B", "A"], means, [0.11, 0.17, 0.22, 0.28, 0.18, 0.04]
            ),
            "Work status": graded(
                ["full time", "part time", "unemployed", "not working"],
                old - 0.3 * means,
                [0.42, 0.13, 0.06, 0.39],
            ),
            "Marital status": status,
            "Years married": graded(years, 1.5 * old).where(status == "married", years[0]),
            "Education ended": graded(
                ["14", "15", "16", "17", "18", "19-20", "21+"], 0.7 * means - 0.6 * old
            ),
            "Tenure": graded(
                ["council", "private rent", "mortgage", "owned"],
                0.6 * means + 0.5 * old,
                [0.2, 0.1, 0.43, 0.27],
            ),
            "Years at home": graded(years, 0.8 * old),
            "Children": np.minimum(children.sum(axis=0), 4),
            **dict(
                zip(
                    ["Children under 2", "Children 2-4", "Children 5-9", "Children 10-15"], children
                )
            ),
            "Household size": np.minimum(adults + children.sum(axis=0), 6),
            "Adults": adults,
            "Full-time workers": np.minimum(rng.binomial(adults, special.expit(-0.8 * old)), 3),
            "Region": graded([f"region {letter}" for letter in "ABCDEFGHIJK"], 0.2 * means),
            "Income": graded(
                ["<5k", "5-10k", "10-15k", "15-25k", "25-35k", "35-50k", "50k+"],
                means - 0.3 * old**2,
            ),
        }
    )
    return people.astype(
        dict.fromkeys(["Sex", "Work status", "Marital status", "Tenure", "Region"], "str")
    )


def _score(column: pd.Series) -> Floats:
    """A standardised number for each answer: its size, or its place among the levels."""
    values = column.to_numpy(float) if column.dtype.kind == "i" else column.factorize(sort=True)[0]
    return (values - values.mean()) / (values.std() or 1)
