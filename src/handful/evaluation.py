"""Score a finished run against the true labels."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from handful.atomic import write_json
from handful.errors import InputError, some
from handful.inputs.classes import Classes, class_key
from handful.inputs.folders import list_class_folders
from handful.inputs.labels import Label, PathMatcher, by_path
from handful.inputs.tables import read_table
from handful.outputs.confusion import draw_confusion

UNKNOWN_COLUMN = "(unknown)"


@dataclass(frozen=True)
class ClassFigures:
    images: int
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass(frozen=True)
class Evaluation:
    """Images that the user labeled, or that were not read, are not scored. An `unknown` is an error."""

    images: int
    accuracy: float
    balanced_accuracy: float
    sure_share: float
    sure_accuracy: float | None
    not_scored: dict[str, int]
    classes: dict[str, ClassFigures]
    confusion: list[list[int]]  # rows are true classes; columns are predicted ones, then unknown


def evaluate(out: Path, truth: Path) -> Evaluation:
    """Also writes evaluation.json and confusion.png to `out`."""
    if not (out / "predictions.csv").is_file():
        raise InputError(
            f"There is no predictions.csv in '{out}'. Give the output folder of a sort or predict."
        )
    columns = {name: (name,) for name in ("path", "status", "predicted")}
    rows = {row.cells["path"]: row.cells for row in read_table(out / "predictions.csv", columns)}
    labels = by_path(_read_truth(truth, list(rows)))
    scored = [
        path for path, row in rows.items() if path in labels and row["status"] not in ("given", "unreadable")
    ]
    if not labels.keys() & rows.keys():
        raise InputError(
            f"'{truth}' has no label for any predicted image. Its paths ({some(labels, 2)}) should match "
            f"those in predictions.csv ({some(rows, 2)})."
        )
    if not scored:
        raise InputError(
            f"You labeled every readable image in '{truth}' yourself, so no answer is left to score. "
            "Give true labels for other images."
        )
    classes = Classes()
    for name in sorted({row["predicted"] for row in rows.values()} - {""}):
        classes.add(name)
    true_names = [classes.names[classes.add_label(labels[path].name)] for path in scored]
    names = sorted(classes.names, key=class_key)
    numbers = {class_key(name): number for number, name in enumerate(names)} | {"": len(names)}
    true = np.array([numbers[class_key(name)] for name in true_names])
    predicted = np.array([numbers[class_key(rows[path]["predicted"])] for path in scored])
    sure = np.array([rows[path]["status"] == "sure" for path in scored])
    confusion = np.zeros((len(names), len(names) + 1), int)
    np.add.at(confusion, (true, predicted), 1)

    figures = {
        name: ClassFigures(
            int(size), _share(hits, claimed), _share(hits, size), _share(2 * hits, size + claimed)
        )
        for name, hits, size, claimed in zip(
            names, confusion.diagonal(), confusion.sum(1), confusion.sum(0), strict=False
        )
    }
    statuses = [row["status"] for row in rows.values()]
    not_scored = {status: statuses.count(status) for status in ("given", "unreadable")}
    not_scored["without a true label"] = len(rows) - len(scored) - sum(not_scored.values())
    not_scored["true labels without an image"] = len(labels.keys() - rows.keys())
    evaluation = Evaluation(
        len(scored),
        float(np.mean(true == predicted)),
        float(np.mean([figure.recall for figure in figures.values() if figure.recall is not None])),
        float(sure.mean()),
        _share(np.sum(sure & (true == predicted)), sure.sum()),
        not_scored,
        figures,
        confusion.tolist(),
    )
    write_json(out / "evaluation.json", asdict(evaluation))
    draw_confusion(confusion, names, [*names, UNKNOWN_COLUMN], out / "confusion.png")
    return evaluation


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _read_truth(truth: Path, paths: list[str]) -> list[Label]:
    matcher = PathMatcher(None, paths)
    if not truth.is_dir():
        return matcher.read(truth)
    # The folder is the one that was sorted, or holds copies of its images, with or without their subfolders.
    by_name = defaultdict(list)
    for path in paths:
        by_name[PurePosixPath(path).name].append(path)
    labels = []
    for name, listing in list_class_folders(truth).items():
        for path in listing.images:
            namesakes = by_name[PurePosixPath(path).name]
            readings = [matcher.match(f"{name}/{path}"), *namesakes[: len(namesakes) == 1]]
            labels.append(
                Label(next((r for r in readings if r in matcher), readings[0]), name, str(truth / name))
            )
    return labels
