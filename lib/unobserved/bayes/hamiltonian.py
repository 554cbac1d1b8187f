"""A Hamiltonian step on log Σ that holds up at small n and with many responses.

In the coordinates z that whiten the Gaussian approximation g, the posterior is

    N(z; 0, I) · m(σ²) · exp r,

where m is the marginal of the prior variances under g, and r is what g misses of the likelihood.
The first factor's dynamics are a rotation, done exactly; r gives the kicks between rotations
(Shahbaba, Lan, Johnson and Neal 2014). On the way σ² jumps at fixed z, reversibly for m, which
carries α through the funnel that forms when the entries of log Σ are nearly equal. An iteration
without a jump draws σ² given α instead.
"""

import numpy as np

from unobserved.bayes.gaussian import Gaussian, Quadratic
from unobserved.bayes.logcov import LogCov, pack
from unobserved.bayes.penalty import Penalty
from unobserved.bayes.walkers import LogWalkers, choose, choose_fields
from unobserved.numerics.arrays import Floats, Mask

_TAILS = 4  # degrees of freedom of the t distribution that proposes log σ²
_GRID = 0.03 * np.sinh(np.linspace(-6.7, 6.7, 33))  # offsets of log σ², fine near 0
_MAX_STEPS = 16
_MAX_KICK = 30.0  # in sds of g. Any function of position is a valid kick, so it may be clipped.


class Hamiltonian(LogWalkers):
    """Walkers that share one approximation and one number of steps, both set in the burn-in."""

    name = "hamiltonian"
    given: Floats  #: the S for which `b`, and each walker's r and its `slope`, are known
    location: Floats  #: with `spread`, of the t distribution that proposes log σ²

    def __init__(self, start: Floats, n: float, penalty: Penalty, rng: np.random.Generator) -> None:
        super().__init__(start, n, penalty, rng)
        self.steps, self.iteration = 2, 0
        self.jumps_pay = True  # then σ² jumps on five iterations in six, and otherwise on one
        self.history: list[tuple[Floats, Floats, float, bool]] = []
        # Follow the mean of g to where the prior pulls it, and start with a draw from g there.
        centre = _average(self.matrix)
        self.location = np.log(penalty.rate(pack(centre)) / penalty.shape + 1 / n)
        for _ in range(4):
            b = self._recentre(centre, _average(start)) + self.quadratic.pull
            g = self.quadratic.posterior(self.location)
            centre = 0.3 * centre + 0.7 * self.quadratic.matrix(g.colour(g.pull_back(b)))
        noise = rng.standard_normal((*start.shape[:-2], len(self.location)))
        self.log_variances = self.location + self.spread * noise
        self.g = g = self.quadratic.posterior(self.log_variances)
        mean = g.pull_back(self.quadratic.linear(start) + self.quadratic.pull)
        self.matrix = self.quadratic.matrix(g.colour(mean + rng.standard_normal(mean.shape)))
        self.state = LogCov.from_matrix(self.matrix)

    def step(self, scatter: Floats) -> Mask:
        """Move every walker once, and say which were accepted."""
        quadratic, rng = self.quadratic, self.rng
        if self.given is not scatter:  # otherwise the last step left all this known
            self.given, self.b = scatter, quadratic.linear(scatter)
            self.x = quadratic.coordinates(self.matrix)
            self.slope = self._slope(self.x, self.state)
            self.remainder = self._r(self.x, self.state)
        b = self.b
        self.iteration += 1
        self.jumping = bool(self.penalty.blocks) and (self.iteration % 6 == 1) != self.jumps_pay
        if self.penalty.blocks and not self.jumping:
            self.log_variances = self.penalty.draw_log_variances(pack(self.matrix), rng)
            self.g = quadratic.posterior(self.log_variances)
        g, mean = self.g, self.g.pull_back(b + quadratic.pull)
        log_variances, after, mean_after = self.log_variances, g, mean
        if self.jumping:
            log_variances, after, mean_after = self._jump(b, mean)

        z, v = g.whiten(self.x) - mean, rng.standard_normal(self.x.shape)
        before, force = self.remainder - _energy(z, v), _kick(g, self.slope)
        angle = rng.uniform(0.48, 0.62) * np.pi / self.steps
        # With tan(angle/2) for half the step, a remainder that is linear costs no energy.
        half, cos, sin = np.tan(angle / 2), np.cos(angle), np.sin(angle)
        jump_at = rng.integers(self.steps)  # at random, so that the path can be run backward
        for step in range(self.steps):
            v = v + half * force
            z, v = cos * z + sin * v, cos * v - sin * z
            if step == jump_at:
                g, mean = after, mean_after
            x = g.colour(mean + z)
            matrix = quadratic.matrix(x)
            a = LogCov.from_matrix(matrix)
            slope = self._slope(x, a)
            force = _kick(g, slope)
            v = v + half * force

        remainder = self._r(x, a)
        accept = self.move(remainder - _energy(z, v) - before, matrix, a)
        self.x, self.slope = choose(accept, x, self.x), choose(accept, slope, self.slope)
        self.remainder = choose(accept, remainder, self.remainder)
        if g is not self.g:
            self.g = choose_fields(accept, g, self.g)
            self.log_variances = choose(accept, log_variances, self.log_variances)
        return accept

    def _r(self, x: Floats, a: LogCov) -> Floats:
        return self.quadratic.remainder(x, self.b, a.loglik(self.given, self.n))

    def _slope(self, x: Floats, a: LogCov) -> Floats:
        """The gradient of r in x."""
        exact = self.quadratic.coordinates(a.gradient(self.given, self.n))
        return exact - self.b + self.quadratic.curvature * x

    def _jump(self, b: Floats, mean: Floats) -> tuple[Floats, Gaussian, Floats]:
        """An independence Metropolis step for m: new log σ², with their g and its whitened mean."""

        def weight(log_variances: Floats, g: Gaussian, mean: Floats) -> Floats:
            t = (log_variances - self.location) / self.spread
            proposal = -(_TAILS + 1) / 2 * np.log1p(t**2 / _TAILS).sum(axis=-1)
            return g.log_marginal(mean) - proposal

        new = self.location + self.spread * self.rng.standard_t(_TAILS, self.log_variances.shape)
        g = self.quadratic.posterior(new)
        new_mean = g.pull_back(b + self.quadratic.pull)
        take = self.accepts(weight(new, g, new_mean) - weight(self.log_variances, self.g, mean))
        return (
            choose(take, new, self.log_variances),
            choose_fields(take, g, self.g),
            choose(take, new_mean, mean),
        )

    def observe(self, scatter: Floats, accept: Mask) -> None:
        self.history.append((_average(self.matrix), _average(scatter), accept.mean(), self.jumping))

    def adapt(self) -> None:
        centres, scatters, accepted, jumped = map(np.array, zip(*self.history))
        self.history = []
        self._recentre(_average(centres), _average(scatters))
        self.g = self.quadratic.posterior(self.log_variances)
        if jumped.any() and not jumped.all():
            # With very few rows m is off the mark, and jumps spoil their paths.
            self.jumps_pay = bool(accepted[jumped].mean() > 0.7 * accepted[~jumped].mean())
            accepted = accepted if self.jumps_pay else accepted[~jumped]
        # Rejections fall with the square of the step, and we aim at one in five.
        wanted = self.steps * np.sqrt((1 - accepted.mean()) / 0.2)
        least = 1 if wanted < 0.7 else 2  # one long step is worse than that rule says
        self.steps = int(np.clip(np.ceil(wanted), least, _MAX_STEPS))

    def _recentre(self, centre: Floats, scatter: Floats) -> Floats:
        """Move the quadratic, fit the jumps to the mean and sd of its m, and return its b."""
        self.quadratic = quadratic = Quadratic(LogCov.from_matrix(centre), self.n, self.penalty)
        self.given = np.empty(0)
        b = quadratic.linear(scatter)
        pieces = np.array_split(_GRID, min(len(_GRID), 1 + quadratic.directions.size // 30_000))
        self.spread = self.penalty.shape**-0.5  # the sd given α, which is the least possible
        for block, axis in enumerate(np.eye(len(self.location))):
            along = (quadratic.posterior(self.location + np.outer(piece, axis)) for piece in pieces)
            log_m = np.concatenate([g.log_marginal(g.pull_back(b + quadratic.pull)) for g in along])
            weights = np.exp(log_m - log_m.max()) * np.gradient(_GRID)
            shift = np.average(_GRID, weights=weights)
            sd = np.sqrt(np.average((_GRID - shift) ** 2, weights=weights))
            self.location[block] += shift
            self.spread[block] = max(self.spread[block], 0.9 * sd)
        return b


def _kick(g: Gaussian, slope: Floats) -> Floats:
    return np.fmin(np.fmax(g.pull_back(slope), -_MAX_KICK), _MAX_KICK)  # which also drops NaN


def _energy(z: Floats, v: Floats) -> Floats:
    return (np.vecdot(z, z) + np.vecdot(v, v)) / 2


def _average(matrices: Floats) -> Floats:
    return matrices.reshape(-1, *matrices.shape[-2:]).mean(axis=0)
