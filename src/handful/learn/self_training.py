"""Score every image from the examples, the names and the other images.

A Gaussian process on the examples corrects the names' votes. Then the folder teaches itself: each
image is scored from everyone else's soft labels, never its own, so no guess confirms itself.
"""

from dataclasses import dataclass

import numpy as np

from handful.arrays import softmax, unit
from handful.learn.graph import build_graph, diffuse
from handful.learn.ridge import Ridge

SMOOTHED_SHARE = 0.2  # of the kernel; the rest is each image's own features
INTERCEPT = 0.1  # without it, centred features cannot say that one class is more common
DIRECT_NOISE = 0.05
EXAMPLE_NOISE = 0.045  # at 4 examples per class
GUESS_NOISE = 0.9  # at 30 unlabeled images per class
NAME_WEIGHT, NAME_WEIGHT_STIFFNESS, NAME_WEIGHT_GAIN = 0.78, 0.87, 0.42
SHARPNESS = 9.5
FEW_EXAMPLES_BONUS, FEW_EXAMPLES_SCALE, FEW_EXAMPLES_KEPT = 0.67, 9.6, 0.5
N_ROUNDS = 8


@dataclass(frozen=True)
class Scores:
    """About 1 for a clear member of a class and 0 for a non-member, less 1 / n_classes."""

    final: np.ndarray  # (n_images, n_classes)
    direct: np.ndarray  # from the examples and the names alone
    name_weight: float


class SelfTraining:
    """Holds what does not depend on the labels, so that it can be run with some of them hidden."""

    def __init__(self, points: np.ndarray, votes: np.ndarray) -> None:
        graph = build_graph(points)
        parts = [
            (1 - SMOOTHED_SHARE) ** 0.5 * points,
            SMOOTHED_SHARE**0.5 * unit(diffuse(graph, points)),
            np.full((len(points), 1), INTERCEPT**0.5),
        ]
        self._features = np.hstack(parts, dtype=np.float32)
        self._votes = diffuse(graph, votes) / diffuse(graph, np.ones((len(points), 1), np.float32))

    def run(self, examples: np.ndarray, classes: np.ndarray) -> Scores:
        """`examples` are row numbers. Their own rows of `final` hold their labels."""
        n_images, n_classes = self._votes.shape
        counts = np.bincount(classes, minlength=n_classes)
        given = (classes[:, None] == np.arange(n_classes)) - np.float32(1 / n_classes)
        # Every class weighs the same, however many examples it has.
        crowding = counts[classes] / np.exp(np.log(counts[counts > 0]).mean()) if len(classes) else classes
        typical_count = np.exp(np.log(counts.clip(0.5)).mean())
        # A few examples cover less of their class than many do, so they would lose its outskirts.
        coverage = counts / (counts + FEW_EXAMPLES_SCALE)
        bonus = (FEW_EXAMPLES_BONUS * (coverage.mean() - coverage)).astype(np.float32)

        name_weight = NAME_WEIGHT
        direct = name_weight * self._votes + bonus
        if len(classes):
            process = Ridge(self._features[examples], DIRECT_NOISE * crowding)
            name_weight = _weigh_names(process, self._votes[examples], given)
            prior = name_weight * self._votes
            direct = prior + self._features @ process.weights(given - prior[examples]) + bonus

        # A large folder must not drown the examples.
        guesses_per_class = max(n_images - len(classes), 1) / n_classes
        noise = np.full(n_images, GUESS_NOISE * (guesses_per_class / 30) ** 0.3)
        noise[examples] = EXAMPLE_NOISE * min(typical_count / 4, 4) ** 1.25 * crowding
        process = Ridge(self._features, noise)
        prior = 1.2 * name_weight * self._votes
        is_guess = np.ones(n_images, bool)
        is_guess[examples] = False
        balance = max(0.0, 0.3 * (1 - np.log(typical_count / 4)))
        final = direct.copy()
        for _ in range(N_ROUNDS):
            targets = np.empty_like(prior)
            targets[examples] = given
            targets[is_guess] = _soft_labels(final[is_guess], balance) - 1 / n_classes
            final = prior + process.leave_one_out(targets - prior) + FEW_EXAMPLES_KEPT * bonus
        final[examples] = given
        return Scores(final, direct, float(name_weight))


def _weigh_names(process: Ridge, votes: np.ndarray, given: np.ndarray) -> float:
    """Generalized least squares of the labels on the votes: misleading names get no weight."""
    whitened = process.solve(votes)
    agreement = NAME_WEIGHT_GAIN * (whitened * given).sum() + NAME_WEIGHT_STIFFNESS * NAME_WEIGHT
    return max(0.0, float(agreement / ((whitened * votes).sum() + NAME_WEIGHT_STIFFNESS)))


def _soft_labels(scores: np.ndarray, balance: float) -> np.ndarray:
    """Lean against classes that are growing, the more so the fewer examples hold the others."""
    logits = SHARPNESS * scores
    sizes = softmax(logits).sum(0) + 1
    return softmax(logits - balance * np.log(sizes))
