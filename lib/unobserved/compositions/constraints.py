"""What limits and totals add to the conditional normal of a row's unknown log-parts y.

**Limits.** The normal cut off at each log limitⱼ is replaced by the normal with its moments, found
by expectation propagation (Minka 2001).

**A total.** On the surface Σ exp(yⱼ) = remainder, the density of the split (the log-ratios among
the unknown parts) is its normal density times that of the level which the remainder then implies.
Moments are averaged over an evenly spread set of splits, weighted by the second factor. Where that
is sharp, the set is moved toward it and narrowed.

Both also give the probability of what was recorded, which weighs a mixture's components.
"""

import functools
import math

import numpy as np
from scipy.special import ndtri

from unobserved.numerics.arrays import Floats, Ints, Mask
from unobserved.numerics.compiling import compiled
from unobserved.numerics.kernel import add_gap_covariances

_compiled = compiled("reassoc", "contract", "arcp")
_PASSES, _ATTEMPTS = 2, 4


@functools.lru_cache(maxsize=16)
def splits(count: int, size: int) -> Floats:
    """(count, size) standard normal points: a grid, then multiples of the roots of primes."""
    numbers = np.arange(2, 8 * size + 8)
    primes = [n for n in numbers if (n % numbers[: math.isqrt(n) - 1]).all()][: size - 1]
    steps = np.arange(count // 2)[:, None] + 0.5
    half = ndtri(steps * np.append(1 / count, np.sqrt(primes)) % 1)
    return np.vstack([half, -half])


@_compiled
def constrain(
    logs: Floats,
    precision: Floats,
    pattern: tuple[Mask, Ints, Ints],
    known: tuple[Floats, Mask, Mask, Floats, Floats],
    parts: int,
    scale: Floats,
    points: Floats,
    weights: Floats,
    noise: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Move the conditional means in `logs` to their means given limits and totals, in place.

    pattern
        `missing`, `order` and `starts` of `Patterns`.
    known
        Each cell's log limit, whether it lies above that, and whether it shares the remainder; each
        row's log remainder (NaN for none), and the variance of that.
    parts
        How many columns are parts. The rest are covariates.
    scale
        Multiplies each row's conditional covariance.
    weights
        One a row; or empty, if only the probabilities are wanted.
    noise
        Empty; or standard normal numbers shaped as `logs`, which become deviations from the mean.

    Returns each row's log-probability, each cell's variance, and the weighted sum of covariances.
    """
    missing, order, starts = pattern
    limits, above, shares, remainder, variance = known
    n, p = logs.shape
    moments = len(weights) > 0
    mass, variances, spread = np.zeros(n), np.zeros((n * moments, p)), np.zeros((p, p))
    block, cov, root = np.zeros((1, p, p)), np.empty((p, p)), np.empty((p, p))
    cells, mean, limit, work = np.empty(p, np.intp), np.empty(p), np.empty(p), np.empty((3, p))
    cloud = np.empty((len(points), p + 1))
    side, one = np.empty(p), np.ones(1)
    for g in range(len(missing)):
        factored = False
        for i in order[starts[g] : starts[g + 1]]:
            m, censored = 0, False
            for j in range(p):
                if shares[i, j]:
                    cells[m], m = j, m + 1
                censored |= limits[i, j] < np.inf
            summed = m if remainder[i] == remainder[i] else 0
            if not (moments or censored or summed):
                continue
            for j in range(p):
                if missing[g, j] and not shares[i, j]:
                    cells[m], m = j, m + 1
            if not factored:
                for a in range(m):
                    for b in range(m):
                        block[0, cells[a], cells[b]] = 0.0
                add_gap_covariances(precision, missing[g : g + 1], one, block)
                factored = True
            for a in range(m):
                mean[a], limit[a] = logs[i, cells[a]], limits[i, cells[a]]
                side[a] = -1.0 if above[i, cells[a]] else 1.0
                for b in range(m):
                    cov[a, b] = scale[i] * block[0, cells[a], cells[b]]
            # In a row with no observed part, a limit means nothing until the total sets a level.
            levelless = summed > 0 and missing[g, :parts].all()
            if censored and not levelless:
                mass[i] += _truncate(mean, cov, m, limit, side, moments, work)
            if summed:
                _factor(cov, m, summed, summed - 1, root)
                mass[i] += _share(
                    mean, cov, m, summed, root, remainder[i], variance[i], points, cloud, work
                )
            if censored and levelless:
                mass[i] += _truncate(mean, cov, m, limit, side, moments, work)
            if moments:
                for a in range(m):
                    logs[i, cells[a]], variances[i, cells[a]] = mean[a], cov[a, a]
                    for b in range(m):
                        spread[cells[a], cells[b]] += weights[i] * cov[a, b]
            if len(noise):
                _factor(cov, m, m, 0, root)
                for a in range(m - 1, -1, -1):
                    deviation = 0.0
                    for b in range(a + 1):
                        deviation += root[b, a] * noise[i, cells[b]]
                    noise[i, cells[a]] = deviation
    return mass, variances, spread


@_compiled
def _truncate(
    mean: Floats, cov: Floats, m: int, limit: Floats, side: Floats, refine: bool, work: Floats
) -> float:
    """Match the moments of N(mean, cov) below `limit`, or above it where `side` is −1.

    The first pass gives the log-probability.
    """
    site_precision, site_pull, column = work[0], work[1], work[2]
    mass = 0.0
    for repeat in range(_PASSES if refine and m > 1 else 1):
        for a in range(m):
            if limit[a] == np.inf or cov[a, a] < 1e-14:
                continue
            if repeat == 0:
                site_precision[a] = site_pull[a] = 0.0
            variance = 1 / (1 / cov[a, a] - site_precision[a])
            middle = variance * (mean[a] / cov[a, a] - site_pull[a])
            z = side[a] * (limit[a] - middle) / math.sqrt(variance)
            if z > -25:
                below = math.erfc(-z / math.sqrt(2)) / 2
                mills = math.exp(-z * z / 2) / (math.sqrt(2 * math.pi) * below)
                kept, log_below = 1 - mills * (mills + z), math.log(below)
            else:  # far in the tail, the cut-off normal is an exponential
                mills, kept = -z - 1 / z, 1 / z**2
                log_below = -z * z / 2 - math.log(-z * math.sqrt(2 * math.pi))
            if repeat == 0:
                mass += log_below
            new_mean, new_variance = middle - side[a] * mills * math.sqrt(variance), kept * variance
            site_precision[a] = 1 / new_variance - 1 / variance
            site_pull[a] = new_mean / new_variance - middle / variance
            shift, change = new_mean - mean[a], new_variance - cov[a, a]
            for b in range(m):
                column[b] = cov[a, b] / cov[a, a]
            for b in range(m):
                mean[b] += column[b] * shift
                for c in range(m):
                    cov[b, c] += column[b] * change * column[c]
    return mass


@_compiled
def _factor(cov: Floats, m: int, count: int, ratios: int, root: Floats) -> None:
    """Move independent factors from `cov` to the first `count` rows of `root`, one at a time.

    The first `ratios` are those of yₐ − y[ratios], and the rest those of yₐ.
    """
    for a in range(count):
        less = 1.0 if a < ratios else 0.0
        for b in range(m):
            root[a, b] = cov[a, b] - less * cov[ratios, b]
        variance = root[a, a] - less * root[a, ratios]
        for b in range(m):
            root[a, b] *= 1 / math.sqrt(variance) if variance > 1e-14 else 0.0
        for b in range(m):
            for c in range(m):
                cov[b, c] -= root[a, b] * root[a, c]


@_compiled
def _share(
    mean: Floats,
    cov: Floats,
    m: int,
    summed: int,
    root: Floats,
    remainder: float,
    noise_variance: float,
    points: Floats,
    cloud: Floats,
    work: Floats,
) -> float:
    """Match the moments given that the first `summed` cells add up to exp(`remainder`)."""
    last = summed - 1
    count = len(points) if last else 1
    # The remainder's variance, given the split.
    uncertainty = root[last, last] ** 2 + noise_variance + 1e-14
    middle, width, split = work[0], work[1], work[2]
    for b in range(last):
        middle[b], width[b] = 0.0, 1.0
    for attempt in range(_ATTEMPTS):
        least = np.inf
        for s in range(count):
            cost, amount = 0.0, 0.0
            for b in range(last):
                split[b] = middle[b] + width[b] * points[s, b]
                cost += split[b] ** 2 - points[s, b] ** 2
            for a in range(m):
                y = mean[a]
                for b in range(last):
                    y += root[b, a] * split[b]
                cloud[s, a] = y
                if a < summed:
                    amount += math.exp(y - mean[last])
            miss = remainder - mean[last] - math.log(amount)
            for a in range(m):
                cloud[s, a] += root[last, a] * (root[last, last] * miss / uncertainty)
            cloud[s, m] = (cost + miss * miss / uncertainty) / 2
            least = min(least, cloud[s, m])
        weight = squares = 0.0
        for s in range(count):
            cloud[s, m] = math.exp(least - cloud[s, m])
            weight, squares = weight + cloud[s, m], squares + cloud[s, m] ** 2
        if weight**2 > squares * count / 4 or attempt == _ATTEMPTS - 1:
            break
        for b in range(last):  # few points carry the weight, so close in on them
            first = second = 0.0
            for s in range(count):
                first += cloud[s, m] * points[s, b] / weight
                second += cloud[s, m] * points[s, b] ** 2 / weight
            middle[b] += width[b] * first
            kept = 0.15 ** (1 / last) + 1.5 * (second - first**2)
            width[b] = min(1.0, width[b] * math.sqrt(kept))
    for b in range(last):
        least -= math.log(width[b])
    for a in range(m):
        total = 0.0
        for s in range(count):
            total += cloud[s, m] * cloud[s, a]
        mean[a] = total / weight
        for b in range(a + 1):
            total = 0.0
            for s in range(count):
                total += cloud[s, m] * (cloud[s, a] - mean[a]) * (cloud[s, b] - mean[b])
            cov[a, b] += (
                total / weight + root[last, a] * root[last, b] * noise_variance / uncertainty
            )
            cov[b, a] = cov[a, b]
    return math.log(weight / count / math.sqrt(2 * math.pi * uncertainty)) - least
