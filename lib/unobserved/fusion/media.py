"""Media choice. With linear costs the best buy reaches most buyers, P(b, m), for its cost."""

from collections.abc import Hashable, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, listing, warn
from unobserved.core.frames import find_column, find_name, match_name, to_numbers
from unobserved.fusion.audiences import derive, reached_block
from unobserved.fusion.tables import Tables
from unobserved.fusion.targets import Block
from unobserved.numerics.arrays import Floats

ByMedium: TypeAlias = Mapping[Hashable, float] | pd.Series


def find_media(names: pd.Index, media: pd.Index, what: str) -> list[int]:
    """The places of some media among the right targets."""
    known = list(media)
    places = [known.index(find_name(n, known, f"In {what}, no right target is")) for n in names]
    if (twice := pd.Index(places).duplicated()).any():
        raise InputError(f"{what} has more than one entry for {listing(names[twice])}. Keep one.")
    return places


def by_medium(values: ByMedium, media: pd.Index, what: str) -> Floats:
    """A number for each medium, with NaN for those not named."""
    if not isinstance(values, Mapping | pd.Series):
        raise InputError(f"{what} must map each medium to a number, as a dict or a Series.")
    given = pd.Series(values)
    places = find_media(given.index, media, what)
    numbers = np.full(len(media), np.nan)
    numbers[places] = to_numbers(given.to_frame(what))[:, 0]
    if (numbers < 0).any():
        raise InputError(f"{what} is negative for {listing(media[numbers < 0])}. Correct it.")
    return numbers


def price_list(table: pd.DataFrame) -> tuple[pd.Series, pd.Series | None]:
    """The costs and any caps, from a table with `medium`, `cost` and optionally `cap`."""
    table = table.set_index(find_column(table, "medium", what="table of costs"))
    costs = table[find_column(table, "cost", what="table of costs")]
    cap = match_name("cap", table.columns)
    return costs, None if cap is None else table[cap]


def read_costs(costs: ByMedium, media: pd.Index) -> Floats:
    prices = by_medium(costs, media, "costs")
    if (prices == 0).any():
        raise InputError(f"The cost of {listing(media[prices == 0])} is 0. Correct or omit it.")
    if np.isnan(prices).all():
        raise InputError("costs is empty. Give the cost of at least one medium.")
    if np.isnan(prices).any():
        warn(f"No cost was given for {listing(media[np.isnan(prices)])}, so they are not ranked.")
    return prices


def rank(
    tables: Tables, costs: ByMedium | None, level: float, rng: np.random.Generator
) -> pd.DataFrame:
    """The media in order for each left target, and that order's posterior."""
    labels, name = tables.models.right.block.labels, "conditional" if costs is None else "joint"
    prices = np.ones(len(labels)) if costs is None else read_costs(costs, labels)
    cells, rankings = {each: tables.table(each) for each in Tables.NAMES}, []
    for at, draws in enumerate(tables.posterior(name, rng)):
        values = cells[name][at] / prices
        if (ranked := np.isfinite(values)).any():
            left = tables.models.left.block.labels[at]
            columns = {"left": left, "right": labels[ranked], "value": values[ranked]}
            columns |= {each: table[at, ranked] for each, table in cells.items()}
            columns |= {} if costs is None else {"cost": prices[ranked]}
            columns |= _rank_draws(values[ranked], (draws / prices)[:, ranked], level)
            rankings.append(pd.DataFrame(columns).sort_values("rank"))
    if not rankings:
        raise InputError(
            "No right target has an audience to rank: each is never chosen, or is an amount "
            "with negative values. Cut such amounts into bands, or read fuse's correlation."
        )
    return pd.concat(rankings, ignore_index=True)


def _rank_draws(values: Floats, draws: Floats, level: float) -> dict[str, np.ndarray]:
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


def net_reach(
    tables: Tables, audience: Block, bought: pd.DataFrame, at_least: int, level: float
) -> pd.DataFrame:
    """Some purchases, with the reach of each together with those above it."""
    places = find_media(pd.Index(bought["right"]), tables.models.right.block.labels, "media")
    if not places:
        return bought.reindex(columns=[*bought, "reach", "coverage", "lower", "upper", "frequency"])
    block = reached_block(tables.models, places, bought["units"].to_numpy(float), at_least)
    derived = derive(tables, audience, block)
    share, exposures = derived.divisors[0][0], bought["exposures"].cumsum().to_numpy()
    reach = np.maximum.accumulate(derived.table("joint")[0])
    if not tables.models.right.block.continuous[places].any():
        reach = np.minimum(reach, exposures / at_least)
    cells, anyone = derived.tidy("joint", level), reach
    if at_least > 1:
        anyone = net_reach(tables, audience, bought, 1, level)["reach"].to_numpy()
    return bought.assign(
        reach=reach,
        coverage=reach / share,
        lower=np.minimum(cells["lower"].to_numpy(), reach) / share,
        upper=np.clip(cells["upper"].to_numpy(), reach, share) / share,
        frequency=exposures / np.where(anyone > 0, anyone, np.nan),
    )
