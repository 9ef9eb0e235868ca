"""Embeddings with a known structure: noisy clusters around random directions."""

import numpy as np

from handful.arrays import unit
from handful.learn.task import Levels, Task

WIDTH = 96


class World:
    def __init__(self, n_classes=4, noise=1.0, seed=0):
        self.rng = np.random.default_rng(seed)
        self.centres = unit(self.rng.standard_normal((n_classes, WIDTH)))
        self.domain = 3 * unit(self.rng.standard_normal(WIDTH))  # what all of a job's images share
        self.noise = noise

    def draw(self, counts):
        classes = np.repeat(np.arange(len(counts)), counts)
        noise = self.noise * self.rng.standard_normal((len(classes), WIDTH)) / WIDTH**0.5
        return unit(self.domain + self.centres[classes] + noise).astype(np.float32), classes

    def task(self, labels, photos, names=None):
        """Return the task, and the photos' true classes."""
        (examples, classes), (unlabeled, truth) = self.draw(labels), self.draw(photos)
        return Task(
            np.vstack([examples, unlabeled]), classes, len(labels), Levels.single(WIDTH), names
        ), truth


def photos_of(task):
    return task.features[task.n_examples :]
