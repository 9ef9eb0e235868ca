"""What the user should look at: suspect examples, confused classes, and classes nobody named."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from handful.arrays import lead
from handful.learn.graph import nearest_neighbors
from handful.learn.scorer import HeldOut, Opinions

SUSPECT_LEAD, SUSPECT_DIRECT_LEAD = 0.45, 0.3
MIN_CONFUSED_SHARE = 0.06
MIN_GROUP, GROUP_NEIGHBORS, ODD_NEIGHBORHOOD = 5, 6, 1.6


@dataclass(frozen=True)
class Confusion:
    first: int
    second: int
    expected_errors: float


def suspect_examples(held_out: HeldOut) -> list[tuple[int, int]]:
    """Return (position in `held_out`, the class that it looks like), the clearest first."""
    against = -lead(held_out.opinions.final, held_out.classes)
    guesses = held_out.opinions.final.argmax(1)
    # The other examples must disagree by themselves too: self-training can be confidently wrong.
    suspect = (against > SUSPECT_LEAD) & (
        -lead(held_out.opinions.direct, held_out.classes) > SUSPECT_DIRECT_LEAD
    )
    return [(int(row), int(guesses[row])) for row in np.argsort(-against) if suspect[row]]


def confused_pairs(probabilities: np.ndarray, most: int = 5) -> list[Confusion]:
    """Return the pairs between which the most answers are expected to be wrong."""
    n_classes = probabilities.shape[1]
    best = probabilities.argmax(1)
    expected = np.zeros((n_classes, n_classes))
    np.add.at(expected, best, probabilities)
    errors = np.triu(expected + expected.T, 1)
    sizes = np.bincount(best, minlength=n_classes)
    errors[errors < np.maximum(2, MIN_CONFUSED_SHARE * (sizes[:, None] + sizes))] = 0
    pairs = zip(*np.unravel_index(np.argsort(-errors, axis=None)[:most], errors.shape), strict=True)
    return [Confusion(int(a), int(b), float(errors[a, b])) for a, b in pairs if errors[a, b]]


def oddness(opinions: Opinions, novelty: np.ndarray) -> np.ndarray:
    """High for an image that is far from the examples and that no class claims."""
    return np.asarray(novelty - 3 * opinions.direct.max(1))


def unnamed_groups(
    points: np.ndarray, oddities: np.ndarray, usual: np.ndarray, most: int = 5
) -> list[np.ndarray]:
    """Return groups of rows that resemble each other and no class, the largest first.

    `usual` is the oddness of images known to be of some class. One odd image is an outlier;
    a class is a neighborhood that is odd throughout.
    """
    if len(points) <= MIN_GROUP:
        return []
    neighbors, _ = nearest_neighbors(points, GROUP_NEIGHBORS)
    excess = (oddities - np.median(usual)) / (usual.std() + 1e-6)
    odd = np.median(np.c_[excess, excess[neighbors]], axis=1) > ODD_NEIGHBORHOOD
    odd &= excess > ODD_NEIGHBORHOOD / 2
    starts, columns = np.nonzero(odd[:, None] & odd[neighbors])
    links = sparse.csr_array((np.ones(len(starts)), (starts, neighbors[starts, columns])), (len(points),) * 2)
    _, group_of = connected_components(links.multiply(links.T), directed=False)
    sizes = np.bincount(group_of)
    return [
        np.flatnonzero(group_of == group) for group in np.argsort(-sizes)[:most] if sizes[group] >= MIN_GROUP
    ]
