"""NumPyro's NUTS on one response with an intercept for each cluster. Compilation is not timed.

rows: a normal density for each row and each intercept, as people write the model, in the better
of the centred and non-centred forms.
tuned: on cluster means and within-cluster cross-products, with the intercepts integrated out.

The rate is the least bulk effective size over the coefficients and both sds, for each CPU second.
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
from numpyro.infer.hmc import hmc
from scipy.stats import norm, rankdata

jax.config.update("jax_enable_x64", True)

options = json.loads(Path("options.json").read_text())
x, y, cluster = (np.loadtxt(f"{name}.csv", delimiter=",", skiprows=1) for name in "xyc")
cluster = cluster.astype(int)
sizes, both = np.bincount(cluster), np.column_stack([x, y])
means = np.column_stack([np.bincount(cluster, column) / sizes for column in both.T])
within = (both - means[cluster]).T @ (both - means[cluster])


def potential(state, form):
    coef, (log_sigma, log_tau) = state["coef"], state["log_sd"]
    sigma, tau = jnp.exp(state["log_sd"])
    energy = jnp.log1p((tau / y.std()) ** 2) - log_tau  # half-Cauchy, and flat in log σ
    if form == "tuned":
        b, variances = jnp.append(-coef, 1), tau**2 + sigma**2 / sizes
        energy += (len(y) - len(sizes)) * log_sigma + b @ within @ b / sigma**2 / 2
        return energy + jnp.sum(jnp.log(variances) + (means @ b) ** 2 / variances) / 2
    u = state["u"] * (1 if form == "centred" else tau)
    energy += u @ u / tau**2 / 2 + (form == "centred") * len(sizes) * log_tau
    return energy + len(y) * log_sigma + jnp.sum((y - x @ coef - u[cluster]) ** 2) / sigma**2 / 2


def rate(form):
    start = {"coef": np.linalg.lstsq(x, y)[0], "log_sd": np.log(y.std() * np.array([0.9, 0.3]))}
    start |= {} if form == "tuned" else {"u": np.random.default_rng(0).normal(size=len(sizes))}
    warmup, draws = options["warmup"], options["draws"]
    begin, step = hmc(lambda state: potential(state, form), algo="NUTS")
    keys = map(jax.random.PRNGKey, range(options["chains"]))
    states = [begin(start, warmup, dense_mass=form == "tuned", rng_key=key) for key in keys]

    def chain(state):
        return jax.lax.scan(lambda s, _: (s := step(s), s.z), state, length=warmup + draws)[1]

    compiled = jax.jit(chain).lower(states[0]).compile()
    clock = time.process_time()
    kept = np.array([np.hstack([z["coef"], z["log_sd"]])[warmup:] for z in map(compiled, states)])
    seconds = time.process_time() - clock
    halves = np.concatenate(np.split(kept, 2, axis=1))
    ranks = rankdata(halves.reshape(-1, halves.shape[-1]), axis=0)
    scores = norm.ppf((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(halves.shape)
    return float(effective_sample_size(scores).min()) / seconds


rates = {"rows": max(rate("centred"), rate("non-centred")), "tuned": rate("tuned")}
Path("result.json").write_text(json.dumps(rates))
