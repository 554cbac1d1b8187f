"""The Metropolis-within-Gibbs step of Sinay and Hsu (2014).

Draw both σ² given α. Then propose α from g, the Leonard-Hsu approximation at the current
coefficients times the prior, and accept with probability min(1, exp[r(α′) − r(α)]), where r is what
the approximation misses of the likelihood. Acceptance collapses at small n or many responses.
"""

from unobserved.bayes.gaussian import Quadratic
from unobserved.bayes.logcov import LogCov
from unobserved.bayes.walkers import LogWalkers, accepts, choose
from unobserved.numerics.arrays import Floats, Mask


class Paper(LogWalkers):
    """Walkers that each take the published step."""

    name = "paper"

    def step(self, scatter: Floats) -> Mask:
        log_variances = self.penalty.draw_log_variances(self.a.alpha, self.rng)
        quadratic = Quadratic(LogCov.of(scatter), self.n, self.penalty)
        b, g = quadratic.linear(scatter), quadratic.posterior(log_variances)
        x = g.colour(g.pull_back(b + quadratic.pull) + self.rng.standard_normal(b.shape))
        proposal = LogCov.from_matrix(quadratic.matrix(x))
        new = quadratic.remainder(x, b, proposal.loglik(scatter, self.n))
        x = quadratic.coordinates(self.a.matrix)
        old = quadratic.remainder(x, b, self.a.loglik(scatter, self.n))
        accept = accepts(new - old, self.rng)
        self.a = choose(accept, proposal, self.a)
        return accept
