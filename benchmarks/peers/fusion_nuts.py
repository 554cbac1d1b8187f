"""Each target's posterior mean probabilities by NumPyro's NUTS, timed after it has compiled."""

import json
import time
from pathlib import Path

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

x, y = (np.loadtxt(f"{name}.csv", delimiter=",", skiprows=1) for name in "xy")
draws = json.loads(Path("options.json").read_text())["draws"]


def model(answers):
    coef = numpyro.sample("coef", dist.Normal(0, 2.5).expand([x.shape[1]]))
    numpyro.sample("answers", dist.BernoulliLogits(x @ coef), obs=answers)


sampler = MCMC(NUTS(model), num_warmup=200, num_samples=draws, progress_bar=False)


@jax.jit
def probabilities(answers):
    sampler.run(jax.random.key(0), answers)
    return jax.nn.sigmoid(sampler.get_samples()["coef"] @ x.T).mean(axis=0)


probabilities(y[:, 0]).block_until_ready()
start = time.process_time()
for answers in y.T:
    probabilities(answers).block_until_ready()
Path("result.json").write_text(json.dumps({"seconds": time.process_time() - start}))
