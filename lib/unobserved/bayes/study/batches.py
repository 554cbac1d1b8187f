"""Monte Carlo errors of posterior summaries, from batches of the draws."""

import numpy as np

from unobserved.numerics.arrays import Floats

BATCHES = 32  #: the fewest draws that four chains may keep


def batch_means(draws: Floats) -> Floats:
    """The mean of each batch of consecutive draws, from an array (chain, draw, ...).

    Batches are long beside the chains' memory, so they serve as independent replications.
    """
    flat = draws.reshape(-1, *draws.shape[2:])
    return np.array([batch.mean(axis=0) for batch in np.array_split(flat, BATCHES)])
