"""Class names as evidence: how much more an image resembles one name than the others."""

from dataclasses import dataclass

import numpy as np

from handful.arrays import softmax, unit
from handful.learn.features import centre_weights
from handful.learn.task import Task

LOGIT_SCALE = 112.7  # SigLIP 2's learned temperature
# Some names suit every image of a domain. Only part of that is bias: the class may be common.
BIAS_SHARE = 0.27
BIAS_PRIOR_IMAGES = 4


@dataclass(frozen=True)
class NameVotes:
    directions: np.ndarray  # (width, n_classes); no rows without names
    bias: np.ndarray

    def logits(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(unit(features[:, : len(self.directions)].astype(np.float32)) @ self.directions)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Return shares of the vote, less an equal share."""
        return softmax(self.logits(features) - self.bias) - 1 / len(self.bias)


def fit_name_votes(task: Task) -> NameVotes:
    no_bias = np.zeros(task.n_classes, np.float32)
    if task.name_embeddings is None:
        return NameVotes(np.zeros((0, task.n_classes), np.float32), no_bias)
    directions = LOGIT_SCALE * unit(task.name_embeddings.astype(np.float32)).T
    typical = centre_weights(task) @ NameVotes(directions, no_bias).logits(task.features)
    n_images = len(task.features)
    return NameVotes(directions, BIAS_SHARE * n_images / (n_images + BIAS_PRIOR_IMAGES) * typical)
