"""Notice a folder that is unlike the one that a model learned from."""

from dataclasses import dataclass

import numpy as np

MIN_SHIFT = 0.6  # in deviations of one image's novelty
PRIOR_IMAGES, PRIOR_DEVIATION = 3, 0.3


@dataclass(frozen=True)
class DriftCheck:
    """Compares median novelty, class by class: other class sizes or a few strangers are no drift."""

    usual: np.ndarray  # (n_classes,) novelty
    deviation: float
    n_images: int

    def has_drifted(self, novelty: np.ndarray, classes: np.ndarray) -> bool:
        if not len(novelty):
            return False
        shift = np.median(novelty - self.usual[classes]) / self.deviation
        chance = 2.5 * np.sqrt(1 / len(novelty) + 1 / self.n_images)
        return bool(shift > MIN_SHIFT + chance)


def fit_drift_check(
    folder: np.ndarray, classes: np.ndarray, is_member: np.ndarray, n_classes: int
) -> DriftCheck:
    """`folder` is the novelty of each image; `is_member` is false for strangers."""
    novelty, own = folder[is_member], classes[is_member]
    totals = np.bincount(own, novelty, n_classes) + PRIOR_IMAGES * novelty.mean()
    usual = totals / (np.bincount(own, minlength=n_classes) + PRIOR_IMAGES)
    excess = novelty - usual[own]
    variance = (excess @ excess + PRIOR_IMAGES * PRIOR_DEVIATION**2) / (len(novelty) + PRIOR_IMAGES)
    # If strangers filled much of the first folder, as many again are nothing new.
    usual += max(0, np.median(folder - usual[classes]))
    return DriftCheck(usual, float(variance**0.5), len(novelty))
