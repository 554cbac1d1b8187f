"""Media choice. With linear costs the best buy reaches most buyers, P(b, m), for its cost."""

from collections.abc import Hashable, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, listing, suggest, warn
from unobserved.core.frames import find_column, fold, to_numbers
from unobserved.numerics.arrays import Floats

ByMedium: TypeAlias = Mapping[Hashable, float] | pd.Series


def find_label(labels: pd.Index, name: Hashable, what: str) -> int:
    """The position of a label, in any letter case."""
    exact = [at for at, label in enumerate(labels) if label == name]
    found = exact or [at for at, label in enumerate(labels) if fold(label) == fold(name)]
    if len(found) != 1:
        raise InputError(f"{name!r} is not one of the {what}. {suggest(name, labels)}")
    return found[0]


def by_medium(values: ByMedium, media: pd.Index, what: str) -> Floats:
    """A number for each medium, with NaN for those not named."""
    if not isinstance(values, Mapping | pd.Series):
        raise InputError(f"{what} must map each medium to a number, as a dict or a Series.")
    given = pd.Series(values)
    places = [
        find_label(media, name, f"right targets, but has an entry in {what}")
        for name in given.index
    ]
    if (twice := pd.Index(places).duplicated()).any():
        raise InputError(
            f"{what} has more than one entry for {listing(given.index[twice])}. Keep one."
        )
    numbers = np.full(len(media), np.nan)
    numbers[places] = to_numbers(given.to_frame(what))[:, 0]
    if (numbers < 0).any():
        raise InputError(f"{what} is negative for {listing(media[numbers < 0])}. Correct it.")
    return numbers


def price_list(table: pd.DataFrame) -> tuple[pd.Series, pd.Series | None]:
    """The costs and any caps, from a table with `medium`, `cost` and optionally `cap`."""
    table = table.set_index(find_column(table, "medium", what="table of costs"))
    costs = table[find_column(table, "cost", what="table of costs")]
    return costs, table[find_column(table, "cap")] if "cap" in map(fold, table) else None


def read_costs(costs: ByMedium, media: pd.Index) -> Floats:
    prices = by_medium(costs, media, "costs")
    if (prices == 0).any():
        raise InputError(f"The cost of {listing(media[prices == 0])} is 0. Correct or omit it.")
    if np.isnan(prices).all():
        raise InputError("costs is empty. Give the cost of at least one medium.")
    if np.isnan(prices).any():
        warn(f"No cost was given for {listing(media[np.isnan(prices)])}, so they are not ranked.")
    return prices


def rank_draws(values: Floats, draws: Floats, level: float) -> dict[str, np.ndarray]:
    """Each medium's rank, from 1 for the best, and what `draws` of the values make of it."""
    places = np.argsort(np.argsort(-draws, axis=1), axis=1) + 1
    best, worst = np.quantile(places, [0.5 - level / 2, 0.5 + level / 2], axis=0, method="nearest")
    rank = np.argsort(np.argsort(-values, kind="stable")) + 1
    return {
        "rank": rank,
        "chance_best": (places == 1).mean(axis=0),
        "rank_lower": np.minimum(best, rank),
        "rank_upper": np.maximum(worst, rank),
    }


def spend(offers: pd.DataFrame, budget: float) -> pd.DataFrame:
    """Buy in order of `joint` over `cost`, each medium to its cap, until the budget is gone.

    The objective and the budget are both linear, so this greedy plan is the best.
    """
    value = offers["joint"] / offers["cost"]
    ranking = offers.loc[value[value > 0].sort_values(ascending=False, kind="stable").index]
    most = (ranking["cap"].fillna(np.inf) * ranking["cost"]).to_numpy()
    spent = np.diff(np.minimum(most.cumsum(), budget), prepend=0)
    if spent.sum() < budget * (1 - 1e-12):
        warn(f"The caps allow only {spent.sum():,.6g} of the budget of {budget:,.6g} to be spent.")
    units = spent / ranking["cost"]
    plan = ranking[["left", "right", "cost"]].assign(
        units=units, spend=spent, exposures=units * ranking["joint"]
    )
    return plan[spent > 0].reset_index(drop=True)
