"""A Hamiltonian step on log Σ that holds up at small n and with many responses.

In the coordinates z that whiten the Gaussian approximation g, the posterior is

    N(z; 0, I) · m(σ²) · exp r,

where m is the marginal of the prior variances under g, and r is what g misses of the likelihood.
The first factor's dynamics are a rotation, done exactly; r gives the kicks between rotations
(Shahbaba, Lan, Johnson and Neal 2014). On the way σ² may jump at fixed z, reversibly for m, which
carries α through the funnel that forms when the entries of log Σ are nearly equal.

`transition` is the step, from one `State` to the next. `Hamiltonian` tunes it in the burn-in.
"""

from dataclasses import dataclass, replace

import numpy as np

from unobserved.bayes.gaussian import Gaussian, Quadratic
from unobserved.bayes.logcov import LogCov, pack
from unobserved.bayes.penalty import Penalty
from unobserved.bayes.remainder import Remainder
from unobserved.bayes.walkers import LogWalkers, accepts, choose
from unobserved.numerics.arrays import Floats, Mask

_TAILS = 4  # degrees of freedom of the t distribution that proposes log σ²
_GRID = 0.03 * np.sinh(np.linspace(-6.7, 6.7, 33))  # offsets of log σ², fine near 0
_IMPORTANCE = np.array([[30], [1.2], [1.5], [0.1]])  # of each frequency, in `kick_weights`
_MAX_STEPS = 16
_MAX_KICK = 30.0  # in sds of g. Any function of position is a valid kick, so it may be clipped.


@dataclass(frozen=True, eq=False)
class Variances:
    """The prior's log σ², with the g that they give and its whitened mean."""

    log: Floats
    g: Gaussian
    mean: Floats

    @classmethod
    def of(cls, log: Floats, r: Remainder, g: Gaussian | None = None) -> "Variances":
        g = g or r.quadratic.posterior(log)
        return cls(log, g, g.pull_back(r.b + r.quadratic.pull))

    def kick(self, gradient: Floats) -> Floats:
        """A gradient in x as a force on z, clipped in a way that also drops NaN."""
        return np.fmin(np.fmax(self.g.pull_back(gradient), -_MAX_KICK), _MAX_KICK)


@dataclass(frozen=True, eq=False)
class State:
    """Each walker's place, with all that is known there."""

    variances: Variances
    x: Floats
    a: LogCov  #: on the centre's axes
    z: Floats  #: x, whitened and measured from the mean of g
    r: Floats
    force: Floats

    @classmethod
    def at(cls, x: Floats, a: LogCov, variances: Variances, r: Remainder) -> "State":
        z = variances.g.whiten(x) - variances.mean
        return cls(variances, x, a, z, r.value(x, a), variances.kick(r.gradient(x)))


def transition(
    state: State, r: Remainder, steps: int, jump: Variances, rng: np.random.Generator
) -> tuple[State, Mask]:
    """The next state and who moved, by a path on which σ² changes to `jump`."""
    variances, z, force = state.variances, state.z, state.force
    v = rng.standard_normal(z.shape)
    before = state.r - _energy(z, v)
    angle = rng.uniform(0.48, 0.62) * np.pi / steps
    cos, sin, weights = np.cos(angle), np.sin(angle), kick_weights(steps, angle)
    jump_at = rng.integers(steps)  # at random, so that the path can be run backward
    v += weights[0] * force
    for step, weight in enumerate(weights[1:]):
        z, v = cos * z + sin * v, cos * v - sin * z
        variances = jump if step == jump_at else variances
        x = variances.g.colour(variances.mean + z)
        force = variances.kick(r.gradient(x))
        v += weight * force
    a = r.eigenpairs(x)
    proposal = State(variances, x, a, z, r.value(x, a), force)
    accept = accepts(proposal.r - _energy(z, v) - before, rng)
    return choose(accept, proposal, state), accept


def kick_weights(steps: int, angle: float) -> Floats:
    """The lengths of the kicks before, between and after some rotations by `angle`.

    Along a rotation, a term of r of degree d oscillates at frequencies up to d, and costs no energy
    if the kicks integrate those exactly. The leapfrog's weights, with tan(angle/2) for a half
    step, do so for the first. They are adjusted by least squares to serve the next three as well.
    """
    weights = np.tan(angle / 2) * np.r_[1, np.full(steps - 1, 2), 1]
    frequencies, end = np.arange(1, 5)[:, None], steps * angle / 2
    waves = _IMPORTANCE * np.cos(frequencies * np.linspace(-end, end, steps + 1))
    errors = (_IMPORTANCE * 2 * np.sin(frequencies * end) / frequencies)[:, 0] - waves @ weights
    return weights + waves.T @ np.linalg.solve(waves @ waves.T + 0.01 * np.eye(4), errors)


class Hamiltonian(LogWalkers):
    """Walkers that share one approximation and one number of steps, both set in the burn-in."""

    name = "hamiltonian"
    location: Floats  #: with `spread`, of the t distribution that proposes log σ²

    def __init__(self, start: Floats, n: float, penalty: Penalty, rng: np.random.Generator) -> None:
        super().__init__(start, n, penalty, rng)
        self.steps, self.iteration = 2, 0
        self.jumps_pay = True  # then five updates of σ² in six are jumps, and otherwise one
        # A new σ² needs a new g, whose cost grows as p⁴, while σ² matters less and less.
        self.interval = 1 + start.shape[-1] ** 2 // 500
        self.history: list[tuple[Floats, Floats, float, bool]] = []
        # Follow the mean of g to where the prior pulls it, and start with a draw from g there.
        centre = _average(self.a.matrix)
        self.location = np.log(penalty.rate(pack(centre)) / penalty.shape + 1 / n)
        for _ in range(4):
            r = self._recentre(centre, _average(start))
            typical = Variances.of(self.location, r)
            centre = 0.3 * centre + 0.7 * r.quadratic.matrix(typical.g.colour(typical.mean))
        self.r = r = Remainder(r.quadratic, start)
        noise = rng.standard_normal((*start.shape[:-2], len(self.location)))
        variances = Variances.of(self.location + self.spread * noise, r)
        x = variances.g.colour(variances.mean + rng.standard_normal(variances.mean.shape))
        self._keep(State.at(x, r.eigenpairs(x), variances, r))

    def step(self, scatter: Floats) -> Mask:
        """Move every walker once, and say which were accepted."""
        state, r, given = self.state, self.r, self.state.variances
        updates, since = divmod(self.iteration, self.interval)
        due = bool(self.penalty.blocks) and not since
        self.jumping = due and (updates % 6 == 0) != self.jumps_pay
        self.iteration += 1
        if scatter is not r.scatter:
            self.r = r = Remainder(r.quadratic, scatter)
            given = Variances.of(given.log, r, given.g)
        if due and not self.jumping:
            given = Variances.of(self.penalty.draw_log_variances(self.a.alpha, self.rng), r)
        if given is not state.variances:
            state = State.at(state.x, state.a, given, r)
        jump = self._jump(given) if self.jumping else given
        state, accept = transition(state, r, self.steps, jump, self.rng)
        self._keep(state)
        return accept

    def observe(self, scatter: Floats, accept: Mask) -> None:
        averages = (_average(self.a.matrix), _average(scatter), accept.mean())
        self.history.append((*averages, self.jumping))

    def adapt(self) -> None:
        centres, scatters, accepted, jumped = map(np.array, zip(*self.history))
        self.history = []
        r = self._recentre(_average(centres), _average(scatters))
        self.r = r = replace(r, scatter=self.r.scatter)
        x = r.quadratic.coordinates(self.a.matrix)
        self._keep(State.at(x, r.eigenpairs(x), Variances.of(self.state.variances.log, r), r))
        if jumped.any() and not jumped.all():
            # With very few rows m is off the mark, and jumps spoil their paths.
            self.jumps_pay = bool(accepted[jumped].mean() > 0.7 * accepted[~jumped].mean())
            accepted = accepted if self.jumps_pay else accepted[~jumped]
        # Rejections fall with the square of the step, and we aim at one in five.
        wanted = self.steps * np.sqrt((1 - accepted.mean()) / 0.2)
        if self.interval > 1 and accepted.mean() > 0.65:  # with many responses, steps are dear
            wanted = min(wanted, self.steps)
        least = 1 if wanted < 0.7 else 2  # one long step is worse than that rule says
        self.steps = int(np.clip(np.ceil(wanted), least, _MAX_STEPS))

    def _keep(self, state: State) -> None:
        self.state = state
        self.a = LogCov(state.a.values, self.r.quadratic.centre.vectors @ state.a.vectors)

    def _jump(self, now: Variances) -> Variances:
        """An independence Metropolis step for m."""

        def weight(at: Variances) -> Floats:
            t = (at.log - self.location) / self.spread
            return at.g.log_marginal(at.mean) + (_TAILS + 1) / 2 * np.log1p(t**2 / _TAILS).sum(-1)

        log = self.location + self.spread * self.rng.standard_t(_TAILS, now.log.shape)
        new = Variances.of(log, self.r)
        return choose(accepts(weight(new) - weight(now), self.rng), new, now)

    def _recentre(self, centre: Floats, scatter: Floats) -> Remainder:
        """Move the quadratic, and fit the jumps to the mean and sd of its m."""
        r = Remainder(Quadratic(LogCov.from_matrix(centre), self.n, self.penalty), scatter)
        grid = _GRID[:: 1 + (self.interval > 3)]
        pieces = np.array_split(grid, min(len(grid), 1 + r.quadratic.directions.size // 30_000))
        self.spread = self.penalty.shape**-0.5  # the sd given α, which is the least possible
        for block, axis in enumerate(np.eye(len(self.location))):
            along = (Variances.of(self.location + np.outer(piece, axis), r) for piece in pieces)
            log_m = np.concatenate([at.g.log_marginal(at.mean) for at in along])
            weights = np.exp(log_m - log_m.max()) * np.gradient(grid)
            shift = np.average(grid, weights=weights)
            sd = np.sqrt(np.average((grid - shift) ** 2, weights=weights))
            self.location[block] += shift
            self.spread[block] = max(self.spread[block], 0.9 * sd)
        return r


def _energy(z: Floats, v: Floats) -> Floats:
    return (np.vecdot(z, z) + np.vecdot(v, v)) / 2


def _average(matrices: Floats) -> Floats:
    return matrices.reshape(-1, *matrices.shape[-2:]).mean(axis=0)
