"""The result of a fusion. Its tables are ready, and the rest is worked out when asked for."""

import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, check_count, check_limit, listing, random_generator
from unobserved.core.frames import find_column
from unobserved.core.result import Result
from unobserved.fusion import diagnostics, media
from unobserved.fusion.audiences import Answers, audience_block, derive
from unobserved.fusion.data import Surveys
from unobserved.fusion.fidelity import compare_fused
from unobserved.fusion.methods import METHODS
from unobserved.fusion.models import SideModel
from unobserved.fusion.pairwise import Pairwise
from unobserved.fusion.pooled import PooledDependence
from unobserved.fusion.records import Matcher, added_names, fused_file
from unobserved.fusion.tables import Tables
from unobserved.fusion.uncertainty import IndependenceTest, independence_test
from unobserved.imputation.completed import Imputations
from unobserved.numerics.arrays import Seed
from unobserved.numerics.threads import single_threaded

MAX_FUSED_CELLS = 500_000_000
MAX_EXPOSURES = 100


@dataclass(frozen=True, repr=False, eq=False)
class Fusion(Result):
    """What `fuse` returns: tables with the left targets down and the right targets across.

    Attributes
    ----------
    conditional : DataFrame
        P(left | right), or a left amount's mean in each audience. NaN is an undefined cell.
    joint : DataFrame
        P(left and right).
    lift : DataFrame
        P(left | right) / P(left).
    method, level, rho, draws
        As in `fuse`.

    Examples
    --------
    >>> import unobserved as uo
    >>> files = uo.fusion.hobbies().split()
    >>> f = uo.fuse(files.left, files.right)
    >>> list(f.tidy().columns[:6])
    ['left', 'right', 'estimate', 'se', 'lower', 'upper']
    >>> sorted(f.importance["variable"][:2])
    ['Age', 'Profession']
    """

    conditional: pd.DataFrame
    joint: pd.DataFrame
    lift: pd.DataFrame
    method: str
    level: float
    rho: float
    draws: int
    _tables: Tables = field(repr=False)
    _notes: list[str] = field(repr=False)

    @property
    def assumes_independence(self) -> bool:
        """Whether the estimates assume conditional independence. The intervals never do."""
        return not self._tables.estimation.shifted

    @property
    @single_threaded
    def agreement(self) -> float:
        """How far the common variables agree on the link between the sides, from 0 to 1.

        It scales the dependence that is inferred from the two files. At 0 none is.
        """
        return PooledDependence(self._tables.models).agreement

    @property
    def converged(self) -> bool:
        return all(fit.logits.converged.all() for fit in self._fits.values())

    @property
    def sizes(self) -> dict[str, int]:
        """The rows of each file."""
        return {side: len(table) for side, table in self._surveys.tables.items()}

    @property
    def rows(self) -> int:
        """The rows of all the files."""
        return len(self._surveys.weights)

    @property
    def rows_used(self) -> int:
        """Those of them with a weight above 0."""
        return int(np.count_nonzero(self._surveys.weights))

    @property
    def design(self) -> dict[str, str]:
        """For each file, a sentence on its weights, clusters and strata."""
        return {side: sample.describe() for side, sample in self._surveys.samples.items()}

    @property
    def unused(self) -> dict[str, str]:
        """The columns that were given no role, each with the reason."""
        return dict(self._surveys.unused)

    @property
    def matched(self) -> float | None:
        """For a hot deck, the share of recipients that found a donor in its finest classes."""
        return self._tables.estimation.matched

    @property
    def margins(self) -> tuple[pd.Series, pd.Series]:
        """The share, or the mean, of each left and each right target."""
        moments, (down, across) = self._tables.moments, self.joint.axes
        return pd.Series(moments[1:, 0], down), pd.Series(moments[0, 1:], across)

    @property
    @single_threaded
    def correlation(self) -> pd.DataFrame:
        """Of each left target with each right one. It serves amounts of either sign."""
        return self._tables.frame(self._tables.correlation())

    corr = correlation

    @single_threaded
    def se(self, table: str = "conditional") -> pd.DataFrame:
        """Posterior standard deviations of the "conditional", "joint" or "lift" table."""
        return self._tables.frame(np.hypot(*self._tables.spreads(table)))

    @single_threaded
    def tidy(
        self,
        table: str = "conditional",
        *,
        level: float | None = None,
        audience: Answers | None = None,
    ) -> pd.DataFrame:
        """A row for each cell of the "conditional", "joint" or "lift" table.

        Parameters
        ----------
        audience
            In place of the left targets, the people who gave all these answers to left targets or
            common variables: ``{"car": "yes", "region": ["north", "east"], "age": {"min": 25}}``.

        Returns
        -------
        DataFrame
            `estimate`, `se`, `lower` and `upper` allow for sampling and for the doubt about the
            dependence between the sides. `sampling_lower` and `sampling_upper` allow for sampling
            alone. `frechet_lower` and `frechet_upper` are the limits under any dependence at all.
        """
        return self._of(audience).tidy(table, self.level if level is None else level)

    def describe(self) -> str:
        sizes, (down, across), design = self.sizes, self.joint.shape, self.design
        said = [
            f"P(left | right) for {down:,} × {across:,} targets by the {self.method} method, from "
            f"{sizes['left']:,} left and {sizes['right']:,} right respondents"
            + (f" and {sizes['both']:,} who answered both." if "both" in sizes else ".")
        ]
        if len(set(design.values())) == 1:
            said.append(design["left"])
        else:
            said += [f"In the {side} file, r{text[1:]}" for side, text in design.items()]
        if self.assumes_independence:
            said.append(
                "Estimates assume that the sides are independent given the common variables."
            )
        elif "both" not in sizes:
            said.append(
                "The dependence between the sides is inferred, as nobody answered both."
                if self.agreement
                else "Nobody answered both, and the common variables do not agree on a link "
                "between the sides, so the estimates add none."
            )
        if self.unused:
            said.append(f"Not used: {listing(self.unused)}.")
        said += self._notes[:3]
        return " ".join(said if self.converged else [*said, "Some models did not settle."])

    @cached_property
    @single_threaded
    def independence(self) -> IndependenceTest | None:
        """The test of conditional independence, if any rows answered both."""
        return (
            independence_test(self._tables.models, self._rng(2)) if "both" in self.sizes else None
        )

    @property
    def lambdas(self) -> pd.DataFrame:
        """Each pair's posterior of λ, with ``method="lambda"``."""
        if not isinstance(dependence := self._tables.estimation.dependence, Pairwise):
            raise InputError(f"The {self.method} method has no λ. Fuse with method='lambda'.")
        return self._tables.long(
            dict(zip(["estimate", "se", "lower", "upper"], dependence.lambdas))
        )

    @property
    def coef(self) -> pd.DataFrame:
        """The logits' coefficients. Levels and knots are set against their first."""
        design = self._surveys.design
        tables = {
            side: pd.DataFrame(
                fit.logits.in_units(design, fit.block), fit.block.labels, design.terms
            )
            for side, fit in self._fits.items()
        }
        return pd.concat(tables, names=["side", "target"])

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """For each common variable, how the two files differ."""
        return diagnostics.compare_files(self._surveys)

    @cached_property
    def shares(self) -> pd.DataFrame:
        """Each level of each common variable, as a share of each file."""
        return diagnostics.level_shares(self._surveys)

    @cached_property
    def targets(self) -> pd.DataFrame:
        """For each target: its mean, its gaps, and how much of it the common variables explain."""
        return self._by_side(diagnostics.describe_targets)

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """For each target, observed against fitted means in ten bins."""
        return self._by_side(diagnostics.calibrate)

    @cached_property
    @single_threaded
    def importance(self) -> pd.DataFrame:
        """Which common variables matter, the most important first.

        `left_alone` and `right_alone` are the mean share of a side's variance that a variable
        explains by itself, and `left_unique` and `right_unique` what it adds to all the others.
        `effect` is the root mean square change in the fused correlations if it is left out.
        """
        return diagnostics.weigh_variables(self._tables.models)

    @single_threaded
    def rank(
        self, costs: media.ByMedium | None = None, *, audience: Answers | None = None
    ) -> pd.DataFrame:
        """The right targets in order of `value` for each left one, or for an `audience`.

        `value` is P(left and right) over cost. Without `costs`, cost follows audience, and it is
        P(left | right). `chance_best`, `rank_lower` and `rank_upper` come from the posterior.
        """
        return media.rank(self._of(audience), costs, self.level, self._rng(3))

    @single_threaded
    def plan(
        self,
        target: Hashable | Answers,
        *,
        budget: float,
        costs: media.ByMedium,
        caps: media.ByMedium | None = None,
    ) -> pd.DataFrame:
        """The purchases that give a left target, or an audience, the most exposures for a budget.

        `caps` are the most units to buy of some media. The columns are those of `reach`, with each
        medium's `cost` and the `spend` on it.
        """
        if not isinstance(budget, numbers.Real) or not 0 < float(budget) < np.inf:
            raise InputError(f"budget must be a positive number, not {budget!r}.")
        labels, offers = self.joint.columns, self._offers(target)
        offers["cost"] = media.read_costs(costs, labels)
        offers["cap"] = media.by_medium({} if caps is None else caps, labels, "caps")
        audience = audience_block(self._surveys, target)
        return media.net_reach(self._tables, audience, media.spend(offers, budget), 1, self.level)

    @single_threaded
    def reach(
        self,
        target: Hashable | Answers,
        schedule: Iterable[Hashable] | media.ByMedium,
        *,
        at_least: int = 1,
    ) -> pd.DataFrame:
        """How many of a left target, or of an audience, some media reach between them.

        Parameters
        ----------
        schedule
            The media, one unit of each, or a mapping from each to its units.
        at_least
            The exposures that count as being reached.

        Returns
        -------
        DataFrame
            A row for each medium, with its own `exposures` as a share of all people. The rest is
            for that medium together with those above it. `reach` is the share of all people who
            are in the audience and are reached. `coverage` is that as a share of the audience,
            from `lower` to `upper`. `frequency` is the mean exposures of those who have any.

        Examples
        --------
        >>> import unobserved as uo
        >>> files = uo.fusion.hobbies().split(0.1)
        >>> f = uo.fuse(files.left, files.right, both=files.both)
        >>> whole = f.reach({"Sport": 1, "Sex": "F"}, ["Cinema", "Show", "Computer"]).iloc[-1]
        >>> round(float(whole["coverage"]), 1), round(float(whole["frequency"]))
        (0.8, 2)
        """
        check_count("at_least", at_least)
        check_limit("exposures in at_least", at_least, MAX_EXPOSURES, "Ask for fewer.")
        if not isinstance(schedule, Mapping | pd.Series):
            names = list(schedule) if pd.api.types.is_list_like(schedule) else [schedule]
            schedule = pd.Series(1, pd.Index(names, tupleize_cols=False))
        labels, offers = self.joint.columns, self._offers(target)
        offers["units"] = np.nan_to_num(media.by_medium(schedule, labels, "the schedule"))
        bought = offers.iloc[media.find_media(pd.Series(schedule).index, labels, "the schedule")]
        bought = bought.assign(exposures=bought["units"] * bought["joint"]).drop(columns="joint")
        audience = audience_block(self._surveys, target)
        reach = media.net_reach(self._tables, audience, bought, at_least, self.level)
        return reach.reset_index(drop=True)

    @single_threaded
    def fused(self, rng: Seed = 0, *, max_uses: int | None = None) -> pd.DataFrame:
        """The right file, each row with the left answers of one real donor.

        Donors are chosen so that their weighted margins, their profiles over the common variables
        and the estimated dependence all hold. No donor is used more than `max_uses` times.
        `donor_row` is the donor's position in the left file. Another `rng` gives another draw.
        """
        return fused_file(self._surveys, self._matcher.donors(random_generator(rng), max_uses))

    @single_threaded
    def impute(
        self, imputations: int = 20, *, max_uses: int | None = None, rng: Seed = 0
    ) -> Imputations:
        """Several fused files, whose `pool` gives an analysis its intervals by Rubin's rules.

        Each has its own draw of the dependence, and its own Bayesian bootstrap of the donors.

        Examples
        --------
        >>> import statsmodels.formula.api as smf
        >>> import unobserved as uo
        >>> files = uo.fusion.hobbies().split(0.1)
        >>> done = uo.fuse(files.left, files.right, both=files.both).impute(5)
        >>> pooled = done.pool(lambda table: smf.ols("Sport ~ Cinema", table))
        >>> bool(0.3 < pooled.estimate["Cinema"] < 0.4)
        True
        """
        check_count("imputations", imputations, least=2)
        surveys, rng = self._surveys, random_generator(rng)
        cells = imputations * self.sizes["right"] * len(surveys.left.targets)
        check_limit("cells in all the fused files", cells, MAX_FUSED_CELLS, "Ask for fewer files.")
        estimation = self._tables.estimation
        errors = estimation.dependence.errors(imputations, rng).astype(float)
        if not estimation.shifted:  # independence is no more certain for being assumed
            errors += estimation.dependence.shift * rng.standard_normal((imputations, 1, 1))
        tables = [fused_file(surveys, self._matcher.donors(rng, max_uses, e)) for e in errors]
        drawn = pd.DataFrame(True, tables[0].index, added_names(surveys)[:-1])
        return Imputations(tuple(tables), drawn, self.converged, sample=surveys.samples["right"])

    @single_threaded
    def fidelity(self, fused: pd.DataFrame | None = None) -> pd.DataFrame:
        """How a `fused` file, by default ``fused()``, compares with the donors' own file.

        Returns
        -------
        DataFrame
            The weighted value of each `statistic` among the `donor` and the `fused` rows, and the
            `se` of their difference, were they two samples. It is each `target`'s "mean" and share
            "missing", an amount's "zeros" and "median", its "correlation" with the target in `by`,
            and its "profile": its mean at a `level` of the common variable in `by`.
        """
        fused = self.fused() if fused is None else fused
        name = find_column(fused, added_names(self._surveys)[-1], what="fused file")
        rows = self._surveys.tables["right"].index
        if not (fused.index.equals(rows) or fused.index.equals(pd.RangeIndex(len(rows)))):
            raise InputError("fidelity needs a whole fused file, with its rows in their order.")
        return compare_fused(self._surveys, fused[name].to_numpy())

    def _of(self, audience: Answers | None) -> Tables:
        if audience is None:
            return self._tables
        return derive(self._tables, audience_block(self._surveys, audience))

    def _offers(self, target: Hashable | Answers) -> pd.DataFrame:
        """Each medium's joint share with a left target or an audience."""
        if isinstance(target, Mapping):
            tables = self._of(target)
            joint = tables.frame(tables.table("joint"))
        else:
            joint = self.joint.loc[audience_block(self._surveys, target).labels]
        shares = joint.to_numpy()[0]
        return pd.DataFrame({"left": joint.index[0], "right": joint.columns, "joint": shares})

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self._tables.models, self._tables.estimation, METHODS[self.method].classes)

    @property
    def _surveys(self) -> Surveys:
        return self._tables.models.surveys

    @property
    def _fits(self) -> dict[str, SideModel]:
        return {"left": self._tables.models.left, "right": self._tables.models.right}

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._tables.seed, purpose])

    @single_threaded
    def _by_side(self, table: Callable[[SideModel], pd.DataFrame]) -> pd.DataFrame:
        tables = {side: table(fit) for side, fit in self._fits.items()}
        return pd.concat(tables, names=["side"]).reset_index("side").reset_index(drop=True)
