"""Images and class names to embeddings, through the cache, with decoding overlapped with inference."""

import hashlib
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps

from handful.arrays import unit
from handful.backbones.backbone import Backbone, open_backbone
from handful.backbones.cache import Cache
from handful.backbones.locate import KNOWN, Source
from handful.inputs.images import (
    READER_VERSION,
    ImageSource,
    UnreadableImageError,
    check_file_size,
    read_image,
)
from handful.progress import progress_bar

BATCH = 32
THUMBNAILS = f"thumbnail-{READER_VERSION}"
THUMBNAIL_SIDE = 144
PROMPTS = ("a photo of a {}.", "{}")
STORED = np.float16  # fresh embeddings are rounded too, so the cache never changes a result

Item = TypeVar("Item")


@dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray
    thumbnail: bytes


@dataclass(frozen=True)
class View:
    """One pass over an image: a backbone, shown the image or its mirror."""

    source: Source
    mirrored: bool = False


@dataclass(frozen=True)
class Embedded:
    """One entry per image. Copies of an image share a digest and a row of `features`."""

    digests: list[str]
    rows: np.ndarray  # -1 for an unreadable image
    features: np.ndarray  # (n_distinct_images, n_features)
    failures: dict[int, str]


class Encoder:
    """Views of one backbone are averaged, and different backbones are joined side by side."""

    def __init__(self, views: Sequence[View]) -> None:
        self.views = tuple(views)
        self.backbones = {view.source: open_backbone(view.source) for view in views}
        self.main = self.backbones[views[0].source]
        self.level_widths = [  # for each backbone, the width of each of its levels
            [backbone.layout.shape[1]] * backbone.layout.shape[0] for backbone in self.backbones.values()
        ]
        self._kinds = {
            view: f"image-{self.backbones[view.source].key}{'-mirrored' * view.mirrored}" for view in views
        }

    def embed_images(self, images: Sequence[ImageSource]) -> Embedded:
        with Cache() as cache:
            pool = ThreadPoolExecutor(min(16, os.cpu_count() or 1))
            try:
                outcomes = [
                    outcome
                    for batch in pool.map(partial(_digests, cache), _batches(images))
                    for outcome in batch
                ]
                distinct = {
                    digest: image
                    for digest, image in zip(outcomes, images, strict=True)
                    if isinstance(digest, str)
                }
                undecoded = self._fill(cache, pool, distinct)
            finally:
                pool.shutdown(cancel_futures=True)
            rows = {digest: row for row, digest in enumerate(d for d in distinct if d not in undecoded)}
            features = np.empty((len(rows), sum(map(sum, self.level_widths))), STORED)
            for digest, row in rows.items():
                features[row] = self._joined(cache, digest)
        digests = [outcome if isinstance(outcome, str) else "" for outcome in outcomes]
        failures = {
            number: undecoded.get(digest) or str(outcomes[number])
            for number, digest in enumerate(digests)
            if digest not in rows
        }
        return Embedded(digests, np.array([rows.get(d, -1) for d in digests], int), features, failures)

    def embed_classes(self, descriptions: Mapping[str, str]) -> np.ndarray | None:
        """Return (n_classes, width): the mean over each class's prompts. None without a text side."""
        if not self.main.layout.has_text:
            return None
        prompts = [_prompts(name, description) for name, description in descriptions.items()]
        kind = f"text-{self.main.key}"
        with Cache() as cache:
            stored = {text: cache.get(kind, text) for group in prompts for text in group}
            if missing := [text for text, value in stored.items() if value is None]:
                fresh = [row.tobytes() for row in unit(self.main.embed_texts(missing)).astype(STORED)]
                cache.put({kind: zip(missing, fresh, strict=True)})
                stored.update(zip(missing, fresh, strict=True))
        vectors = {text: np.frombuffer(value or b"", STORED) for text, value in stored.items()}
        return np.stack([np.mean([vectors[text] for text in group], 0, np.float32) for group in prompts])

    def _fill(
        self, cache: Cache, pool: ThreadPoolExecutor, images: Mapping[str, ImageSource]
    ) -> dict[str, str]:
        """Embed whatever the cache lacks. Return the reasons why images could not be decoded."""
        failures: dict[str, str] = {}
        for view, kind in self._kinds.items():
            missing = [d for d in images if d not in failures and not cache.has(kind, d)]
            if not missing:
                continue
            backbone = self.backbones[view.source]
            decode = partial(_decode, backbone, view.mirrored)
            batches = _batches(missing)
            with progress_bar("Looking at the images", len(missing)) as advance:
                ahead = pool.map(decode, [images[digest] for digest in batches[0]])
                for batch, following in zip(batches, [*batches[1:], []], strict=True):
                    outcomes = dict(zip(batch, ahead, strict=True))
                    ahead = pool.map(decode, [images[digest] for digest in following])
                    failures |= {d: reason for d, reason in outcomes.items() if isinstance(reason, str)}
                    if decoded := {d: pair for d, pair in outcomes.items() if isinstance(pair, Decoded)}:
                        levels = unit(backbone.embed_pixels([pair.pixels for pair in decoded.values()]))
                        embeddings = zip(
                            decoded, (row.tobytes() for row in levels.astype(STORED)), strict=True
                        )
                        thumbnails = ((digest, pair.thumbnail) for digest, pair in decoded.items())
                        cache.put({kind: embeddings, THUMBNAILS: thumbnails})
                    advance(len(batch))
        return failures

    def _joined(self, cache: Cache, digest: str) -> np.ndarray:
        views = defaultdict(list)
        for view, kind in self._kinds.items():
            views[view.source].append(np.frombuffer(cache.get(kind, digest) or b"", STORED))
        return np.concatenate([np.mean(rows, 0, np.float32) for rows in views.values()])


def views_for(source: Source, high_effort: bool) -> list[View]:
    second = KNOWN["dinov2-small"]
    return [View(source), View(second)] if high_effort and source != second else [View(source)]


def digest_files(files: Sequence[Path]) -> list[str]:
    """Return the files' content digests; an empty one for a file that cannot be opened."""
    with Cache() as cache:
        return [outcome if isinstance(outcome, str) else "" for outcome in _digests(cache, files)]


def load_thumbnails(digests: Iterable[str]) -> dict[str, bytes]:
    """Return JPEG thumbnails of embedded images, without opening the images again."""
    with Cache() as cache:
        return {digest: cache.get(THUMBNAILS, digest) or b"" for digest in digests}


def _digest(cache: Cache, image: ImageSource) -> str | UnreadableImageError:
    try:
        if isinstance(image, Path):
            check_file_size(image.stat().st_size)
            return cache.digest(image)
        pixels = read_image(image)
        return hashlib.sha256(str(pixels.size).encode() + pixels.tobytes()).hexdigest()[:32]
    except UnreadableImageError as error:
        return error
    except OSError as error:
        return UnreadableImageError(error.strerror or str(error))


def _digests(cache: Cache, images: Sequence[ImageSource]) -> list[str | UnreadableImageError]:
    return [_digest(cache, image) for image in images]


def _batches(items: Sequence[Item]) -> list[Sequence[Item]]:
    return [items[start : start + BATCH] for start in range(0, len(items), BATCH)]


def _decode(backbone: Backbone, mirrored: bool, source: ImageSource) -> Decoded | str:
    try:
        # Half as large again as the backbone needs, so that the last resize does the filtering.
        image = read_image(source, backbone.layout.side * 3 // 2)
    except UnreadableImageError as error:
        return str(error)
    pixels = backbone.to_pixels(ImageOps.mirror(image) if mirrored else image)
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR)
    thumbnail = io.BytesIO()
    image.save(thumbnail, "JPEG", quality=80, comment=b"")
    return Decoded(pixels, thumbnail.getvalue())


def _prompts(name: str, description: str) -> list[str]:
    words = re.sub(r"[_-]+|(?<=[a-z])(?=[A-Z])", " ", name)
    texts = [description, f"{words}, {description}"] if description else [p.format(words) for p in PROMPTS]
    return [text.lower() for text in texts]  # SigLIP was trained on lower case
