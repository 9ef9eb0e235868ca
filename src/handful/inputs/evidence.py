"""Gather a job's classes and labeled images from example folders, label files and names."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from handful.errors import InputError, some
from handful.inputs.classes import Classes, ClassesArgument, read_classes
from handful.inputs.folders import Listing, list_class_folders, loose_images
from handful.inputs.labels import Label, PathMatcher, by_path

PathLike: TypeAlias = str | os.PathLike[str]
LabelsArgument: TypeAlias = PathLike | Iterable[PathLike] | Mapping[str, str]


@dataclass(frozen=True)
class Example:
    file: Path
    class_number: int


@dataclass
class Evidence:
    classes: Classes = field(default_factory=Classes)
    examples: list[Example] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_offered_labels(labels: LabelsArgument, photos: Path, matcher: PathMatcher) -> dict[str, Label]:
    """Read what `--labels` names. Unlike labels of earlier rounds, each must match an image."""
    if isinstance(labels, Mapping):
        rows = [
            Label(matcher.match(os.fspath(path)), str(name).strip(), "python")
            for path, name in labels.items()
            if name is not None and name == name and str(name).strip()  # NaN is pandas' empty cell
        ]
    else:
        tables = [labels] if isinstance(labels, str | os.PathLike) else labels
        rows = [label for table in tables for label in matcher.read(Path(table))]
    if missing := [label for label in rows if label.path not in matcher]:
        raise InputError(
            f"{missing[0].source} labels files that are not images in '{photos}': "
            f"{some(label.path for label in missing)}. Paths are relative to that folder and include "
            "the extension. Correct or remove these rows."
        )
    return by_path(rows)


def gather_evidence(
    photos: Listing,
    labels: Iterable[Label],
    examples: Path | None,
    classes: ClassesArgument | None,
    not_examples: list[Path],
) -> Evidence:
    evidence = Evidence()
    if examples is not None:
        for name, listing in list_class_folders(examples, not_examples).items():
            number = evidence.classes.add(name)
            evidence.examples += [Example(file, number) for file in listing.images.values()]
        if loose := loose_images(examples):
            evidence.warnings.append(
                f"Images directly in '{examples}' belong to no class and were not used: {some(loose)}. "
                "Move each into its class's subfolder."
            )
    for name, description in read_classes(classes) if classes is not None else []:
        evidence.classes.add(name, description)
    gone = []
    for label in sorted(labels, key=lambda label: label.path):
        if label.path in photos.images:
            evidence.examples.append(Example(photos.images[label.path], evidence.classes.add(label.name)))
        else:
            gone.append(label.path)
    if gone:
        evidence.warnings.append(
            f"labels.csv has labels for files that are not in the folder: {some(gone)}. They are kept "
            "but not used; correct the paths if the files have moved."
        )
    if not evidence.classes.names:
        raise InputError(
            "There is nothing to learn from. Give --examples (a folder with a subfolder for each "
            'class), --labels (a CSV with the columns path,label) or --classes "cat,dog".'
        )
    return evidence


def check_one_label_each(evidence: Evidence, digests: list[str]) -> None:
    """`digests` has one entry for each example, empty if the file is unreadable."""
    first_of: dict[str, Example] = {}
    for example, digest in zip(evidence.examples, digests, strict=True):
        first = first_of.setdefault(digest, example)
        if digest and first.class_number != example.class_number:
            names = evidence.classes.names
            also = "" if first.file == example.file else f" (as '{example.file}')"
            raise InputError(
                f"The image '{first.file}' is labeled both '{names[first.class_number]}' and "
                f"'{names[example.class_number]}'{also}. Move or remove one of the two examples or labels."
            )
