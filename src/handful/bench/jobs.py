"""Draw jobs from a labeled set: the everyday kind, and awkward ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from handful.bench.datasets import EmbeddedSet
from handful.learn.task import Levels, Task

STRANGER = -1


@dataclass(frozen=True)
class Job:
    examples: np.ndarray  # features
    example_classes: np.ndarray
    photos: np.ndarray
    truth: np.ndarray  # for scoring only; STRANGER for an image of none of the classes
    n_classes: int
    name_embeddings: np.ndarray | None

    def task(self, levels: Levels) -> Task:
        features = np.vstack([self.examples, self.photos])
        return Task(features, self.example_classes, self.n_classes, levels, self.name_embeddings)


def _job(data: EmbeddedSet, examples: np.ndarray, photos: np.ndarray, kept: np.ndarray | None = None) -> Job:
    kept = np.unique(data.classes) if kept is None else kept
    renumber = np.zeros(data.classes.max() + 1, int)
    renumber[kept] = np.arange(len(kept))
    classes = renumber[data.classes]
    names = None if data.name_embeddings is None else data.name_embeddings[kept]
    return Job(
        data.features[examples], classes[examples], data.features[photos], classes[photos], len(kept), names
    )


def draw_rows(classes: np.ndarray, labels: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the examples and of the photos, whose class shares follow Dirichlet(2)."""
    rng = np.random.default_rng(seed)
    members = [np.flatnonzero(classes == number) for number in np.unique(classes)]
    shares = rng.dirichlet(np.full(len(members), 2))
    shuffled = [rng.permutation(rows) for rows in members]
    sizes = [
        max(2, int((len(rows) - labels) * share))
        for rows, share in zip(members, shares / shares.max(), strict=True)
    ]
    photos = np.concatenate([rows[labels:][:size] for rows, size in zip(shuffled, sizes, strict=True)])
    return np.concatenate([rows[:labels] for rows in shuffled]), rng.permutation(photos)


def everyday(data: EmbeddedSet, labels: int, seed: int) -> Job:
    return _job(data, *draw_rows(data.classes, labels, seed))


def _three_classes(data: EmbeddedSet, seed: int, sizes: Callable[[list[int]], list[tuple[int, int]]]) -> Job:
    """`sizes` turns the numbers of images available into each class's (examples, photos)."""
    rng = np.random.default_rng(seed)
    kept = rng.permutation(np.unique(data.classes))[:3]
    members = [rng.permutation(np.flatnonzero(data.classes == number)) for number in kept]
    parts = list(zip(members, sizes([len(rows) for rows in members]), strict=False))
    examples = np.concatenate([rows[:labels] for rows, (labels, _) in parts])
    return _job(
        data, examples, np.concatenate([rows[labels:][:size] for rows, (labels, size) in parts]), kept
    )


def skewed(data: EmbeddedSet, labels: int, seed: int, rare_share: float = 0.05) -> Job:
    """Class 0 is as large as the set allows; the two others have `rare_share` each, or one image."""

    def sizes(available: list[int]) -> list[tuple[int, int]]:
        common = available[0] - labels
        return [(labels, common)] + 2 * [(labels, max(1, round(common * rare_share / (1 - 2 * rare_share))))]

    return _three_classes(data, seed, sizes)


def rare(data: EmbeddedSet, labels: int, seed: int) -> Job:
    return skewed(data, labels, seed, rare_share=0.01)


def uneven_labels(data: EmbeddedSet, labels: int, seed: int) -> Job:
    """1, 3 and 50 labels, or as near to 50 as leaves that class ten photos."""
    return _three_classes(data, seed, lambda available: [(1, 30), (3, 30), (min(50, available[-1] - 10), 30)])


def absent_class(data: EmbeddedSet, labels: int, seed: int) -> Job:
    job = everyday(data, labels, seed)
    present = job.truth != seed % job.n_classes
    return replace(job, photos=job.photos[present], truth=job.truth[present])


def swapped_names(data: EmbeddedSet, labels: int, seed: int) -> Job:
    """Every class bears another's name."""
    job = everyday(data, labels, seed)
    return (
        job
        if job.name_embeddings is None
        else replace(job, name_embeddings=np.roll(job.name_embeddings, 1, 0))
    )


def meaningless_names(data: EmbeddedSet, labels: int, seed: int) -> Job:
    return replace(everyday(data, labels, seed), name_embeddings=data.numbered_name_embeddings)


def one_image(data: EmbeddedSet, labels: int, seed: int) -> Job:
    job = everyday(data, labels, seed)
    return replace(job, photos=job.photos[:1], truth=job.truth[:1])


def half_named_only(data: EmbeddedSet, labels: int, seed: int) -> Job:
    """Every other class has a name and no example."""
    job = everyday(data, labels, seed)
    shown = job.example_classes % 2 == seed % 2
    return replace(job, examples=job.examples[shown], example_classes=job.example_classes[shown])


def two_classes(data: EmbeddedSet, labels: int, seed: int) -> Job:
    kept = np.random.default_rng(seed).permutation(np.unique(data.classes))[:2]
    rows = np.flatnonzero(np.isin(data.classes, kept))
    examples, photos = draw_rows(data.classes[rows], labels, seed)
    return _job(data, rows[examples], rows[photos], kept)


def two_mixed_classes(data: EmbeddedSet, labels: int, seed: int) -> Job:
    """Up to six classes merged into two, so that some clusters of the folder have no example."""
    rng = np.random.default_rng(seed)
    kinds = rng.permutation(np.unique(data.classes))[: rng.integers(2, 7)]
    rows = np.flatnonzero(np.isin(data.classes, kinds))
    merged = np.isin(data.classes[rows], kinds[::2]).astype(int)
    return everyday(EmbeddedSet(data.name, merged, data.features[rows], None, None), labels, seed)


def against_the_grain(data: EmbeddedSet, labels: int, seed: int) -> Job:
    """Two classes that the clusters say little about, like flawed and good parts of two makes."""
    rng = np.random.default_rng(seed)
    rows = np.flatnonzero(np.isin(data.classes, rng.permutation(np.unique(data.classes))[:2]))
    features = data.features[rows].astype(np.float32)
    centred = features - features.mean(0)
    trait = centred @ (rng.standard_normal(len(rows)) @ centred)
    trait = trait / trait.std() + rng.uniform(0.3, 2) * rng.standard_normal(len(rows))
    classes = (trait > np.median(trait)).astype(int)
    return everyday(EmbeddedSet(data.name, classes, data.features[rows], None, None), labels, seed)


def with_strangers(job: Job, others: list[EmbeddedSet], share: float, seed: int) -> Job:
    rng = np.random.default_rng(seed)
    count = round(len(job.truth) * share / (1 - share))
    homes = [others[number] for number in rng.integers(len(others), size=count)]
    strangers = [home.features[rng.integers(len(home.features))] for home in homes]
    return replace(
        job, photos=np.vstack([job.photos, *strangers]), truth=np.r_[job.truth, [STRANGER] * count]
    )


AWKWARD: dict[str, Callable[[EmbeddedSet, int, int], Job]] = {
    "class sizes 90/5/5": skewed,
    "a class absent from the folder": absent_class,
    "1, 3 and 50 labels": uneven_labels,
    "names that mean nothing": meaningless_names,
    "names swapped between classes": swapped_names,
    "a folder of one image": one_image,
    "half the classes known by name only": half_named_only,
    "two classes": two_classes,
    "two classes of several kinds each": two_mixed_classes,
    "two classes that cut across the clusters": against_the_grain,
}
