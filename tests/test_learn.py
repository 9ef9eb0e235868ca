import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge as ReferenceRidge
from sklearn.neighbors import NearestCentroid, NearestNeighbors
from sklearn.utils.estimator_checks import parametrize_with_checks
from synthetic import WIDTH, World, photos_of

from handful import FewLabelClassifier
from handful.arrays import unit
from handful.learn.copies import distinct_rows
from handful.learn.features import fit_feature_map
from handful.learn.graph import ALPHA, build_graph, diffuse, nearest_neighbors
from handful.learn.ridge import Ridge, main_directions
from handful.learn.scorer import fit_scorer
from handful.learn.task import Levels, Task


def random(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def error(task, truth):
    return np.mean(fit_scorer(task)[0](photos_of(task)).final.argmax(1) != truth)


@pytest.mark.parametrize("shape", [(12, 30), (30, 5)])
def test_leave_one_out_equals_refitting_without_the_row(shape):
    features, targets, noise = random(*shape), random(shape[0], 3) ** 2, np.linspace(0.1, 2, shape[0])
    predicted = Ridge(features, noise).leave_one_out(targets)
    for row in range(shape[0]):
        rest = np.arange(shape[0]) != row
        model = ReferenceRidge(1, fit_intercept=False).fit(features[rest], targets[rest], 1 / noise[rest])
        np.testing.assert_allclose(predicted[row], model.predict(features[[row]])[0], atol=1e-8)


@pytest.mark.parametrize("n_rows", [15, 300])
def test_main_directions_keep_inner_products_of_low_rank_rows(n_rows):
    features = random(n_rows, 15) @ random(15, 80)
    points = features @ main_directions(features, 20)
    assert points.shape[1] <= 20
    np.testing.assert_allclose(points @ points.T, features @ features.T, atol=1e-6)


def test_neighbors_agree_with_scikit_learn_across_blocks():
    points = unit(random(700, 8))
    assert (nearest_neighbors(points, 4)[0] == NearestNeighbors().fit(points).kneighbors(None, 4)[1]).all()


def test_diffusion_reaches_its_closed_form():
    graph, signal = build_graph(unit(random(50, 6))), random(50, 2)
    exact = (1 - ALPHA) * np.linalg.solve(np.eye(50) - ALPHA * graph.toarray(), signal)
    np.testing.assert_allclose(diffuse(graph, signal), exact, atol=2e-3)


def test_the_folder_teaches_more_than_the_examples_alone():
    task, truth = World(noise=2.3).task([2] * 4, [200, 100, 50, 25])
    alone = NearestCentroid().fit(task.features[:8], task.classes).predict(photos_of(task))
    assert error(task, truth) < 0.5 * np.mean(alone != truth)


def test_names_classify_without_examples_and_fill_in_for_a_class():
    for labels in ([0, 0, 0, 0], [5, 5, 0, 0]):
        world = World(noise=1.5)
        assert error(*world.task(labels, [40] * 4, 0.1 * world.centres)) < 0.05


def test_the_labels_overrule_misleading_names():
    world = World(noise=1.5)
    task, truth = world.task([5] * 4, [40] * 4, world.centres)
    swapped = replace(task, name_embeddings=world.centres[::-1])
    assert fit_scorer(swapped)[0].name_weight < 0.1 < fit_scorer(task)[0].name_weight
    assert error(swapped, truth) < 0.05


def test_the_level_that_explains_the_labels_gains_weight():
    task, _ = World().task([5] * 4, [10] * 4)
    levels = Levels((WIDTH, WIDTH), (0.5, 0.5), (False, False))
    features = np.hstack([unit(random(len(task.features), WIDTH)), task.features])
    assert fit_feature_map(Task(features, task.classes, 4, levels)).levels.weights[1] > 0.7


def test_held_out_scores_do_not_see_their_labels():
    task, _ = World(noise=1.5).task([40] * 4, [30] * 4)
    shuffled = replace(task, classes=np.random.default_rng(0).permutation(task.classes))
    accuracies = [
        np.mean(h.opinions.final.argmax(1) == h.classes) for _, h in map(fit_scorer, (task, shuffled))
    ]
    assert accuracies[0] > 0.95
    assert accuracies[1] < 0.35


def test_near_copies_count_once_unless_their_labels_differ():
    task, _ = World().task([2, 2], [30, 30])
    features = task.features.copy()
    features[[1, 2, 10]] = unit(features[0] + 0.002 * random(3, WIDTH))
    features[21] = features[20]
    dropped = set(range(64)) - set(distinct_rows(replace(task, features=features)))
    assert dropped == {1, 10, 21}


def test_the_estimator_does_not_care_where_the_origin_is():
    world = World(noise=2.0)
    (examples, classes), (unlabeled, _) = world.draw([3] * 4), world.draw([40] * 4)
    plain, shifted = (
        FewLabelClassifier()
        .fit(examples + shift, classes, unlabeled + shift)
        .predict_proba(unlabeled + shift)
        for shift in (0, 20)
    )
    np.testing.assert_allclose(plain, shifted, atol=0.01)


def test_a_hundred_thousand_rows_need_no_all_pairs_matrix():
    world = World(noise=2.0)
    (examples, classes), (unlabeled, truth) = world.draw([3] * 4), world.draw([25_000] * 4)
    tracemalloc.start()
    model = FewLabelClassifier().fit(examples, classes, X_unlabeled=unlabeled)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000**2 * 4  # not even over the rows that are fitted
    assert model.score(unlabeled, truth) > 0.97


@parametrize_with_checks([FewLabelClassifier()])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)
