"""Keep one image of each burst, so that copies neither outvote the rest nor vouch for each other."""

import numpy as np

from handful.arrays import blocks, unit
from handful.learn.features import fuse
from handful.learn.task import Task

COPY_SHARE = 0.3  # of the usual distance between two similar images of this job
MAX_COPY_DISTANCE = 0.03
SKETCH_WIDTH = 384
N_SCALE_IMAGES = 500


def distinct_rows(task: Task) -> np.ndarray:
    """Return the rows that are no near-copy of an earlier one. An example yields only to its own class."""
    points = _sketch(fuse(task.features, task.levels))
    threshold = 1 - _copy_distance(points)
    classes = np.full(len(points), -1)
    classes[: task.n_examples] = task.classes
    kept = np.ones(len(points), bool)
    for block in blocks(len(points), 512):
        close = points[block] @ points[: block.stop].T > threshold
        for offset in np.flatnonzero(close.sum(1) > 1):
            row = block.start + offset
            earlier = np.flatnonzero(close[offset, :row] & kept[:row])
            kept[row] = not np.any((classes[earlier] == classes[row]) | (classes[row] < 0))
    return np.flatnonzero(kept)


def _sketch(points: np.ndarray) -> np.ndarray:
    """A random projection keeps distances to within a few percent, and makes the search cheap."""
    if points.shape[1] <= SKETCH_WIDTH:
        return points
    return unit(
        points @ np.random.default_rng(0).standard_normal((points.shape[1], SKETCH_WIDTH), np.float32)
    )


def _copy_distance(points: np.ndarray) -> float:
    sample = points[:: -(-len(points) // N_SCALE_IMAGES)]
    distances = np.sort(1 - sample @ sample.T, axis=1)
    similar = float(np.median(distances[:, len(sample) // 20]))  # far enough out to leave a burst
    return float(np.clip(COPY_SHARE * similar, 1e-5, MAX_COPY_DISTANCE))
