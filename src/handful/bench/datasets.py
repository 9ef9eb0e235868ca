"""Labeled image sets in Parquet files, with the columns `image` (bytes, path) and `label`."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from handful.backbones.encoder import Encoder
from handful.errors import InputError


@dataclass(frozen=True)
class LabeledSet:
    name: str
    class_names: list[str]
    classes: np.ndarray  # each image's class number
    files: list[bytes]


@dataclass(frozen=True)
class EmbeddedSet:
    name: str
    classes: np.ndarray
    features: np.ndarray
    name_embeddings: np.ndarray | None
    numbered_name_embeddings: np.ndarray | None  # of 'c1', 'c2' and so on


def read_sets(data: Path) -> list[LabeledSet]:
    """Read one Parquet file, or every one in a folder."""
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            "Benchmarks need the 'bench' extra, handful[bench]; `pip install pyarrow` adds it."
        ) from None
    paths = [data] if data.is_file() else sorted(data.glob("*.parquet"))
    if not paths:
        raise InputError(f"No Parquet files at '{data}'. Give a file, or a folder that holds some.")
    sets = []
    for path in paths:
        try:
            table = pyarrow.parquet.read_table(path, columns=["image", "label"])
            files = [image["bytes"] for image in table["image"].to_pylist()]
        except (pyarrow.ArrowException, KeyError, TypeError):
            raise InputError(
                f"'{path}' is not a Parquet file with the columns image (bytes, path) and label."
            ) from None
        names, classes = np.unique(table["label"].to_pylist(), return_inverse=True)
        sets.append(LabeledSet(path.stem, [str(name) for name in names], classes, files))
    return sets


def embed_set(labeled: LabeledSet, encoder: Encoder) -> EmbeddedSet:
    """Goes through files, so that the images are read exactly as a user's would be."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(len(labeled.files))]
        for path, content in zip(paths, labeled.files, strict=True):
            path.write_bytes(content)
        embedded = encoder.embed_images(paths)
    if embedded.failures:
        number, reason = next(iter(embedded.failures.items()))
        raise InputError(f"Row {number} of the set '{labeled.name}' cannot be read ({reason}). Remove it.")
    numbered = [f"c{number + 1}" for number in range(len(labeled.class_names))]
    names = [encoder.embed_classes(dict.fromkeys(names, "")) for names in (labeled.class_names, numbered)]
    return EmbeddedSet(labeled.name, labeled.classes, embedded.features[embedded.rows], *names)
