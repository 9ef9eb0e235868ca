"""The sparse nearest-neighbor graph, and diffusion along it.

Zhou et al., "Learning with Local and Global Consistency", NeurIPS 2003, with edges that weaken
by rank, so that a hub does not tie everything together.
"""

import numpy as np
from scipy import sparse

from handful.arrays import blocks

N_NEIGHBORS = 10
ALPHA = 0.25
N_STEPS = 6  # what is left out is ALPHA ** N_STEPS of the signal


def nearest_neighbors(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each unit row's neighbors and their cosines, nearest first, one block at a time."""
    count = min(count, len(points) - 1)
    neighbors = np.empty((len(points), count), int)
    cosines = np.empty((len(points), count), points.dtype)
    for block in blocks(len(points), 256):
        distances = -(points[block] @ points.T)
        np.fill_diagonal(distances[:, block], np.inf)
        nearest = np.argpartition(distances, count, axis=1)[:, :count]
        order = np.take_along_axis(distances, nearest, 1).argsort(1)
        neighbors[block] = np.take_along_axis(nearest, order, 1)
        cosines[block] = -np.take_along_axis(distances, neighbors[block], 1)
    return neighbors, cosines


def build_graph(points: np.ndarray) -> sparse.csr_array:
    """Return the symmetric affinity matrix, normalized by degree."""
    neighbors, cosines = nearest_neighbors(points, N_NEIGHBORS)
    n_points, count = neighbors.shape
    weights = cosines.clip(1e-3) / np.arange(1, count + 1, dtype=points.dtype)
    directed = sparse.csr_array(
        (weights.ravel(), neighbors.ravel(), count * np.arange(n_points + 1)), shape=(n_points, n_points)
    )
    affinity = directed + directed.T
    scale = sparse.diags_array((affinity.sum(1) + 1e-9) ** -0.5)
    return (scale @ affinity @ scale).tocsr()


def diffuse(graph: sparse.csr_array, signal: np.ndarray) -> np.ndarray:
    """Approximate (1 - ALPHA) (I - ALPHA graph)^-1 signal."""
    smooth = signal
    for _ in range(N_STEPS):
        smooth = ALPHA * (graph @ smooth) + (1 - ALPHA) * signal
    return smooth
