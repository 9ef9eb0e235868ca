"""Linear algebra whose cost grows in proportion to the number of images.

NumPy only: SciPy brings a second pool of BLAS threads, and the two fight over the cores.
"""

import numpy as np


class Ridge:
    """The posterior mean of a Gaussian process with a linear kernel and a noise for each row."""

    def __init__(self, features: np.ndarray, noise: np.ndarray) -> None:
        self._root_weight = (noise**-0.5).astype(features.dtype)[:, None]
        scaled = features * self._root_weight
        # Solve on the smaller side: rows for a small folder, features for a large one.
        self._is_dual = len(scaled) <= scaled.shape[1]
        gram = (scaled @ scaled.T if self._is_dual else scaled.T @ scaled).astype(float)
        self._inverse = np.linalg.inv(gram + np.eye(len(gram))).astype(features.dtype)
        self._scaled = scaled
        self._unexplained: np.ndarray | None = None

    def weights(self, targets: np.ndarray) -> np.ndarray:
        scaled_targets = targets.astype(self._scaled.dtype) * self._root_weight
        if self._is_dual:
            return np.asarray(self._scaled.T @ (self._inverse @ scaled_targets))
        return np.asarray(self._inverse @ (self._scaled.T @ scaled_targets))

    def solve(self, targets: np.ndarray) -> np.ndarray:
        """Return (kernel + noise)^-1 targets."""
        scaled_targets = targets.astype(self._scaled.dtype) * self._root_weight
        if self._is_dual:
            return np.asarray(self._root_weight * (self._inverse @ scaled_targets))
        return np.asarray(self._root_weight * (scaled_targets - self._scaled @ self.weights(targets)))

    def leave_one_out(self, targets: np.ndarray) -> np.ndarray:
        """Predict each row from all the others, in closed form."""
        if self._unexplained is None:
            if self._is_dual:
                self._unexplained = self._inverse.diagonal()
            else:
                self._unexplained = 1 - np.einsum("ij,ij->i", self._scaled @ self._inverse, self._scaled)
        return np.asarray(targets - self.solve(targets) / (self._unexplained[:, None] * self._root_weight**2))


def main_directions(features: np.ndarray, rank: int) -> np.ndarray:
    """Return an orthonormal basis (n_features, at most rank), which spans all rows if they are few.

    For more rows, a randomized range finder (Halko et al., SIAM Review 2011) keeps what matters most.
    """
    n_rows, n_features = features.shape
    if n_features <= min(rank, n_rows):
        return np.eye(n_features, dtype=features.dtype)
    directions = features
    if n_rows > rank:
        mixture = np.random.default_rng(0).standard_normal((rank, n_rows), np.float32)
        directions = np.linalg.multi_dot([mixture @ features, features.T, features])
    return np.asarray(np.linalg.qr(directions.T).Q)
