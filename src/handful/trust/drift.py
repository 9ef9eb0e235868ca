"""Notice a folder that is unlike the one that a model learned from."""

from dataclasses import dataclass

import numpy as np

MIN_SHIFT = 0.6  # in deviations of one image's novelty
PRIOR_IMAGES = 3


@dataclass(frozen=True)
class DriftCheck:
    """Novelty is compared class by class, so a different mix of the same classes is no drift."""

    usual: np.ndarray  # (n_classes,) mean novelty
    deviation: float
    n_images: int

    def has_drifted(self, novelty: np.ndarray, classes: np.ndarray) -> bool:
        if not len(novelty):
            return False
        shift = np.mean(novelty - self.usual[classes]) / self.deviation
        chance = 2.5 * np.sqrt(1 / len(novelty) + 1 / self.n_images)
        return bool(shift > MIN_SHIFT + chance)


def fit_drift_check(novelty: np.ndarray, classes: np.ndarray, n_classes: int) -> DriftCheck:
    totals = np.bincount(classes, novelty, n_classes) + PRIOR_IMAGES * novelty.mean()
    usual = totals / (np.bincount(classes, minlength=n_classes) + PRIOR_IMAGES)
    variance = (np.square(novelty - usual[classes]).sum() + PRIOR_IMAGES * 0.3**2) / (
        len(novelty) + PRIOR_IMAGES
    )
    return DriftCheck(usual, float(variance**0.5), len(novelty))
