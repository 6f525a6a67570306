"""Finding rows that are near copies of each other, such as augmented or remeasured ones."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayes_svm.arrays import Array, row_blocks, squared_norms
from bayes_svm.data.training import TrainingRows
from bayes_svm.runtime.parallel import thread_map

MOST_ROWS = 50_000  # Beyond this, a basis is too small to remember single rows.
PROBED_PAIRS, CHECKED_PAIRS, NEIGHBOURS = 1e6, 2000, 40  # Keep the look for copies cheap beside a fit.
LEAST_PROBED = 200  # Rows. Fewer could miss a small share of copies.
GAP = 1.5  # Copies are within some distance r of each other, and few other rows are within GAP × r.
LEAST_CLARITY = 3.5  # Of that gap, in standard errors.
LEAST_AGREEMENT = 0.9  # Of the copies' labels.
LIKENESS = 0.9  # Copies differ by fewer sds than this in every column. Rows that only share a category differ by 1.4.
FEWEST_PER_CLASS = 8  # With fewer tight clusters than this, they are the classes' structure.
CENTRING_ROWS = 99  # Any rough centre keeps rounding out of the distances.


def near_copies(rows: TrainingRows) -> Array | None:
    """Each row's group of near copies, or None if there are no such groups."""
    Z, labels = rows.Z, rows.labels
    if not isinstance(Z, np.ndarray) or not NEIGHBOURS < len(Z) <= MOST_ROWS:
        return None
    distances, neighbours = _nearest(Z, min(len(Z), max(int(PROBED_PAIRS / len(Z)), LEAST_PROBED)))
    radius = _radius_before_gap(distances)
    if radius is None:
        return None
    first, place = np.nonzero(distances <= radius)
    second = neighbours[first, place]
    differences = (Z[first[:CHECKED_PAIRS]] - Z[second[:CHECKED_PAIRS]]).std(axis=0)
    if (labels[first] == labels[second]).mean() < LEAST_AGREEMENT or (differences > LIKENESS * Z.std(axis=0)).any():
        return None
    distances, neighbours = _nearest(Z, len(Z))
    first, place = np.nonzero(distances <= radius * np.sqrt(GAP))
    links = sparse.coo_array((np.ones(len(first)), (first, neighbours[first, place])), (len(Z), len(Z)))
    groups = connected_components(links, directed=False)[1]
    fewest = min(len(np.unique(groups[labels == k])) for k in range(rows.n_classes))
    too_few = fewest < min(FEWEST_PER_CLASS, int(np.bincount(labels).min()) // NEIGHBOURS + 2)
    return None if too_few or _recur_by_chance(np.bincount(groups)) else groups


def _recur_by_chance(sizes: Array) -> bool:
    """Whether the groups' sizes look like those of independent rows that happen to land together.

    New rows will then land beside old ones just as often, so leaving out single rows is the honest test. Such sizes
    follow a mixture of Poisson distributions, for which k!·count(k) is log-convex. Copying makes a spike instead.
    """
    counts = np.append(np.bincount(sizes)[1:], 0)
    k, errors = np.arange(2, len(counts)), np.sqrt(counts)
    least, most = np.maximum(counts - 2 * errors, 0), counts + errors + 1
    spikes = k / (k + 1) * least[1:-1] ** 2 > most[:-2] * most[2:]
    return counts[0] > len(sizes) / 2 and not spikes.any()


def _nearest(Z: Array, count: int) -> tuple[Array, Array]:
    """The distances and numbers of the nearest other rows to each of the first `count`."""
    Z = Z - np.median(Z[:CENTRING_ROWS], axis=0)
    norms = squared_norms(Z)

    def of_block(block: slice) -> tuple[Array, Array]:
        squares = norms - 2 * Z[block] @ Z.T
        squares[np.arange(len(squares)), np.arange(block.start, block.stop)] = np.inf
        nearest = np.argpartition(squares, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS].copy()
        return np.sqrt(np.maximum(np.take_along_axis(squares, nearest, 1) + norms[block, None], 0)), nearest

    distances, neighbours = zip(*thread_map(of_block, row_blocks(count, len(Z))), strict=True)
    return np.concatenate(distances), np.concatenate(neighbours)


def _radius_before_gap(distances: Array) -> float | None:
    """Rows spread over even one dimension have GAP − 1 times as many pairs between r and GAP × r as within r."""
    radii, farthest = np.sort(distances, axis=None), np.sort(distances.max(axis=1))
    within = np.searchsorted(radii, radii, "right")
    unseen = NEIGHBOURS * np.searchsorted(farthest, GAP * radii, "right")  # For rows whose list ends in the gap.
    between = np.searchsorted(radii, GAP * radii, "right") - within + unseen
    clarity = ((GAP - 1) * within - between) / np.sqrt(within + between)
    return float(radii[clarity.argmax()]) if clarity.max() > LEAST_CLARITY else None
