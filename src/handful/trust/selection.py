"""Which images to label next: a varied batch of those that teach the most."""

import numpy as np

MAX_CANDIDATES = 1_000
NOISE = 0.1


def choose_batch(points: np.ndarray, probabilities: np.ndarray, doubt: np.ndarray, size: int) -> np.ndarray:
    """Return row numbers, best first, with at least one likely member of each class.

    Each pick is the image whose label would remove the most variance, under a Gaussian process,
    from the doubtful images. Once it is picked, its look-alikes have little left to teach.
    """
    if not len(points):
        return np.zeros(0, int)
    kernel = (points @ points.T).astype(float)
    guesses, n_classes = probabilities.argmax(1), probabilities.shape[1]
    uncovered = np.ones(n_classes, bool)
    chosen: list[int] = []
    gain = np.zeros(len(points))
    while len(chosen) < min(size, len(points)):
        gain = doubt * (np.square(kernel) @ doubt) / (kernel.diagonal() + NOISE)
        gain[chosen] = -np.inf
        row = int(gain.argmax())
        chosen.append(row)
        uncovered[guesses[row]] = False
        kernel -= np.outer(kernel[row], kernel[row] / (kernel[row, row] + NOISE))
    free = np.ones(len(points), bool)
    free[chosen] = False
    for number in np.flatnonzero(uncovered):
        members = free & (guesses == number)
        pool, merit = (members, gain) if members.any() else (free, probabilities[:, number])
        if pool.any():
            chosen.append(int(np.where(pool, merit, -np.inf).argmax()))
            free[chosen[-1]] = False
    return np.array(chosen)


def shortlist(probabilities: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Bound the work: the most doubtful images, and each class's most likely one."""
    if not len(doubt):
        return np.zeros(0, int)
    return np.union1d(np.argsort(-doubt, kind="stable")[:MAX_CANDIDATES], probabilities.argmax(0))
