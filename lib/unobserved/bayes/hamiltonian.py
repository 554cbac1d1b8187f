"""A Hamiltonian step on log Σ that holds up at small n and with many responses.

In the coordinates z that whiten the Gaussian approximation g, the posterior is

    N(z; 0, I) · m(σ²) · exp r,

where m is the marginal of the prior variances under g, and r is what g misses of the likelihood.
The first factor's dynamics are a rotation, done exactly; r gives the kicks between rotations
(Shahbaba, Lan, Johnson and Neal 2014). On the way σ² jumps at fixed z, reversibly for m, which
carries α through the funnel that forms when the entries of log Σ are nearly equal.
"""

import numpy as np

from unobserved.bayes.gaussian import Gaussian, Quadratic
from unobserved.bayes.logcov import LogCov, pack
from unobserved.bayes.penalty import Penalty
from unobserved.bayes.walkers import LogWalkers, choose, choose_fields
from unobserved.core.result import Floats, Mask

_TAILS = 4  # degrees of freedom of the t distribution that proposes log σ²
_GRID = 0.03 * np.sinh(np.linspace(-6.7, 6.7, 33))  # offsets of log σ², fine near 0
_MAX_STEPS = 16
_MAX_KICK = 30.0  # in sds of g. Any function of position is a valid kick, so it may be clipped.


class Hamiltonian(LogWalkers):
    """Walkers that share one approximation and one number of steps, both set in the burn-in."""

    name = "hamiltonian"

    def __init__(self, start: Floats, n: float, penalty: Penalty, rng: np.random.Generator) -> None:
        super().__init__(start, n, penalty, rng)
        self.steps, self.iteration = 2, 0
        self.jump_every = 2  # on the other iterations σ² is drawn given α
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
        b = quadratic.linear(scatter)
        self.iteration += 1
        self.jumping = bool(self.penalty.blocks) and self.iteration % self.jump_every == 0
        if self.penalty.blocks and not self.jumping:
            self.log_variances = self.penalty.draw_log_variances(pack(self.matrix), rng)
            self.g = quadratic.posterior(self.log_variances)
        g, mean = self.g, self.g.pull_back(b + quadratic.pull)
        log_variances, after, mean_after = self.log_variances, g, mean
        if self.jumping:
            log_variances, after, mean_after = self._jump(b, mean)

        def kick(x: Floats, a: LogCov, g: Gaussian) -> Floats:
            slope = quadratic.coordinates(a.gradient(scatter, self.n)) - b + quadratic.curvature * x
            return np.fmin(np.fmax(g.pull_back(slope), -_MAX_KICK), _MAX_KICK)

        def energy(x: Floats, a: LogCov, z: Floats, v: Floats) -> Floats:
            remainder = quadratic.remainder(x, b, a.loglik(scatter, self.n))
            return (np.vecdot(z, z) + np.vecdot(v, v)) / 2 - remainder

        x, a = quadratic.coordinates(self.matrix), self.state
        z, v = g.whiten(x) - mean, rng.standard_normal(x.shape)
        before, force = energy(x, a, z, v), kick(x, a, g)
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
            force = kick(x, a, g)
            v = v + half * force

        accept = self.move(before - energy(x, a, z, v), matrix, a)
        if g is not self.g:
            self.g = choose_fields(accept, g, self.g)
            self.log_variances = choose(accept, log_variances, self.log_variances)
        return accept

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
        if not jumped.all():
            # Rejections fall with the square of the step, and we aim at one in five.
            plain = accepted[~jumped].mean()
            wanted = self.steps * np.sqrt((1 - plain) / 0.2)
            least = 1 if wanted < 0.7 else 2  # one long step is worse than that rule says
            self.steps = int(np.clip(np.ceil(wanted), least, _MAX_STEPS))
            if jumped.any():  # with very few rows m is off the mark, and jumps spoil their paths
                self.jump_every = 2 if accepted[jumped].mean() > 0.7 * plain else 6

    def _recentre(self, centre: Floats, scatter: Floats) -> Floats:
        """Move the quadratic, fit the jumps to the mean and sd of its m, and return its b."""
        self.quadratic = quadratic = Quadratic(LogCov.from_matrix(centre), self.n, self.penalty)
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


def _average(matrices: Floats) -> Floats:
    return matrices.reshape(-1, *matrices.shape[-2:]).mean(axis=0)
