"""Fit a scorer that gives any image its class scores without looking at any other image."""

from dataclasses import dataclass

import numpy as np

from handful.arrays import rank_in_group
from handful.learn.features import FeatureMap, fit_feature_map
from handful.learn.names import NameVotes, fit_name_votes
from handful.learn.ridge import Ridge, main_directions
from handful.learn.self_training import SelfTraining
from handful.learn.task import Task

RANK = 512
HEAD_NOISE = 0.01
N_FOLDS = 5


@dataclass(frozen=True)
class Opinions:
    """Class scores from three angles, each (n_images, n_classes). `final` decides."""

    final: np.ndarray
    direct: np.ndarray  # without the folder's self-training
    names: np.ndarray  # the names' votes, weighted

    def __getitem__(self, rows: np.ndarray) -> "Opinions":
        return Opinions(self.final[rows], self.direct[rows], self.names[rows])


@dataclass(frozen=True)
class HeldOut:
    """Opinions on examples whose labels were hidden at the time."""

    rows: np.ndarray
    classes: np.ndarray
    opinions: Opinions


@dataclass(frozen=True)
class Scorer:
    """The names' votes, plus a linear head that reproduces what the graph and the folder taught."""

    feature_map: FeatureMap
    votes: NameVotes
    name_weight: float
    weights: np.ndarray  # (n_features, 2 * n_classes): final, then direct
    intercept: np.ndarray

    def __call__(self, features: np.ndarray) -> Opinions:
        names = self.name_weight * self.votes(features)
        final, direct = np.hsplit(self.feature_map(features) @ self.weights + self.intercept, 2)
        return Opinions(final + names, direct + names, names)


def fit_scorer(task: Task) -> tuple[Scorer, HeldOut]:
    feature_map, name_votes = fit_feature_map(task), fit_name_votes(task)
    fused, votes = feature_map(task.features), name_votes(task.features)
    basis = main_directions(fused, min(max(RANK, task.n_classes), 2 * RANK))
    points = fused @ basis
    training = SelfTraining(points, votes)
    scores = training.run(np.arange(task.n_examples), task.classes)

    names = scores.name_weight * votes
    with_intercept = np.hstack([points, np.ones((len(points), 1), np.float32)])
    head = Ridge(with_intercept, np.full(len(points), HEAD_NOISE))
    weights = head.weights(np.hstack([scores.final - names, scores.direct - names]))
    scorer = Scorer(feature_map, name_votes, scores.name_weight, basis @ weights[:-1], weights[-1])
    return scorer, _cross_validate(training, task, votes)


def _cross_validate(training: SelfTraining, task: Task, votes: np.ndarray) -> HeldOut:
    """Rerun the self-training for each fold: its guesses would otherwise leak the hidden labels."""
    rows = np.flatnonzero(task.counts[task.classes] > 1)  # a class must keep an example
    folds = rank_in_group(task.classes)[rows] % N_FOLDS
    final, direct, names = np.zeros((3, len(rows), task.n_classes), np.float32)
    for fold in np.unique(folds):
        hidden = rows[here := folds == fold]
        shown = np.setdiff1d(np.arange(task.n_examples), hidden)
        scores = training.run(shown, task.classes[shown])
        final[here], direct[here] = scores.final[hidden], scores.direct[hidden]
        names[here] = scores.name_weight * votes[hidden]
    return HeldOut(rows, task.classes[rows], Opinions(final, direct, names))
