"""NumPyro's NUTS on the paper's model, in one of two forms. Compilation is not timed.

rows: a normal density for each row, as people write the model.
tuned: on sufficient statistics, with B integrated out and drawn afterwards, an analytic gradient,
and the better of a diagonal and a dense mass matrix.

Both integrate out the two μ, and start at the classical estimates.
"""

import json
import os
import time
from pathlib import Path

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.diagnostics import effective_sample_size
from numpyro.distributions import MultivariateNormal
from numpyro.infer.hmc import hmc
from scipy.stats import norm, rankdata

jax.config.update("jax_enable_x64", True)

options = json.loads(Path("options.json").read_text())
form = options["form"]
x, y = (np.loadtxt(f"{name}.csv", delimiter=",", skiprows=1) for name in "xy")
(n, k), p = x.shape, y.shape[1]
rows = np.concatenate([np.arange(p - offset) for offset in range(p)])
columns = np.concatenate([np.arange(offset, p) for offset in range(p)])
place = np.zeros((p, p), int)
place[rows, columns] = place[columns, rows] = np.arange(len(rows))


def summarise():
    fitted = np.linalg.solve(x.T @ x, x.T @ y)
    residuals = y - x @ fitted
    return fitted, residuals.T @ residuals, np.linalg.cholesky(np.linalg.inv(x.T @ x))


fitted, rss, root = summarise()


@jax.custom_vjp
def misfit(a, squares):
    """tr(squares · e^(−a))."""
    return forward(a, squares)[0]


def forward(a, squares):
    w, u = jnp.linalg.eigh(a)
    inner = u.T @ squares @ u
    return jnp.diag(inner) @ jnp.exp(-w), (w, u, inner)


def backward(saved, bar):
    w, u, inner = saved
    h = jnp.abs(w[:, None] - w) / 2 + 1e-20
    decay = jnp.sinh(h) / h * jnp.exp(-(w[:, None] + w) / 2)
    return -bar * u @ (decay * inner) @ u.T, None


misfit.defvjp(forward, backward)


def potential(state):
    alpha, log_variances = state["alpha"], state["log_variances"]
    if form == "rows":
        w, u = jnp.linalg.eigh(alpha[place])
        energy = -MultivariateNormal(x @ state["coef"], (u * jnp.exp(w)) @ u.T).log_prob(y).sum()
    else:
        energy = (n - k) / 2 * alpha[:p].sum() + misfit(alpha[place], rss) / 2
    for block, s in zip((alpha[:p], alpha[p:]), log_variances):
        energy += (len(block) - 3) / 2 * s + len(block) * block.var() * jnp.exp(-s) / 2
    return energy


def least_bulk_ess(draws):
    halves = np.concatenate(np.split(draws, 2, axis=1))
    ranks = rankdata(halves.reshape(-1, halves.shape[-1]), axis=0)
    scores = norm.ppf((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(halves.shape)
    return float(effective_sample_size(scores).min())


def rate(dense):
    w, u = np.linalg.eigh(rss / (n - k))
    alpha = ((u * np.log(w)) @ u.T)[rows, columns]
    start = {"alpha": alpha, "log_variances": np.log([alpha[:p].var(), alpha[p:].var()])}
    start |= {"coef": fitted} if form == "rows" else {}
    warmup, draws = options["warmup"], options["draws"]
    begin, step = hmc(potential, algo="NUTS")
    states = [
        begin(start, warmup, dense_mass=dense, rng_key=jax.random.PRNGKey(chain))
        for chain in range(options["chains"])
    ]

    def chain(state):
        return jax.lax.scan(lambda s, _: (s := step(s), s.z), state, length=warmup + draws)[1]

    compiled = jax.jit(chain).lower(states[0]).compile()
    clock = time.process_time()
    summarise()
    kept = [jax.tree.map(lambda v: np.asarray(v)[warmup:], compiled(state)) for state in states]
    w, u = np.linalg.eigh(np.array([each["alpha"] for each in kept])[..., place])
    factor = (u * np.exp(w / 2)[..., None, :]).swapaxes(-1, -2)
    cov = factor.swapaxes(-1, -2) @ factor
    if form == "rows":
        coef = np.array([each["coef"] for each in kept])
    else:
        coef = fitted + root @ np.random.default_rng(0).normal(size=(*w.shape[:2], k, p)) @ factor
    seconds = time.process_time() - clock
    both = np.concatenate([cov[..., rows, columns], coef.reshape(*coef.shape[:2], -1)], axis=-1)
    return least_bulk_ess(both) / seconds


rates = [rate(dense) for dense in ([False] if form == "rows" else [False, True])]
Path("result.json").write_text(json.dumps({"rate": max(rates)}))
