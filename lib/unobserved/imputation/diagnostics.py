"""Whether chains of imputations have settled, from the mean and spread of their draws."""

import numpy as np
from scipy.special import fdtrc

from unobserved.numerics.arrays import Floats, Mask

#: Only a chain's last draw is kept. At this R̂ it correlates with its start by about 0.1.
MAX_RHAT = 1.3
_ALPHA = 0.005  # the chance of a false alarm, over all columns


def check_chains(trace: Floats) -> tuple[Floats, Mask]:
    """Each column's R̂, and whether it has settled, from (chains, iterations, columns, statistics).

    A two-way analysis of variance of the later iterations finds chains that stay apart, which is
    Gelman and Rubin's (1992) R̂, and chains that drift together. With so few draws either must
    be both large and beyond chance to count.
    """
    kept = trace[:, max(1, trace.shape[1] // 4) :]
    m, n, columns, statistics = kept.shape
    if m < 2 or n < 2:
        return np.full(columns, np.nan), np.ones(columns, dtype=bool)
    kept = kept - kept.mean(axis=(0, 1))
    chains, iterations = kept.mean(axis=1, keepdims=True), kept.mean(axis=0)
    df = (m - 1) * (n - 1)
    within = ((kept - chains - iterations) ** 2).sum(axis=(0, 1)) / df + 1e-20
    apart = n * (chains**2).sum(axis=(0, 1)) / (m - 1) / within
    rhat = np.sqrt(np.maximum((n - 1 + apart) / n, 1))
    times = np.linspace(-0.5, 0.5, n)
    drift = np.tensordot(times, iterations, 1) ** 2 / (times @ times) ** 2 / within
    alpha = _ALPHA / (columns * statistics)
    stuck = (rhat > MAX_RHAT) & (fdtrc(m - 1, df, apart) < alpha)
    drifting = (drift > rhat**2) & (fdtrc(1, df, drift * m * (times @ times)) < alpha)
    return rhat.max(axis=1), ~(stuck | drifting).any(axis=1)
