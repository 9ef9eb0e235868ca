"""Images and class names to embeddings, through the cache."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from handful.arrays import blocks, unit
from handful.backbones.backbone import open_backbone
from handful.backbones.cache import Cache
from handful.backbones.locate import DEFAULT_BACKBONE, KNOWN, Source, resolve
from handful.backbones.pipeline import STORED, THUMBNAILS, embed_missing
from handful.errors import InputError
from handful.inputs.images import ImageSource, UnreadableImageError, check_file_size, read_image
from handful.progress import progress_bar

PROMPTS = ("a photo of a {}.", "{}")
SECOND_BACKBONE = KNOWN["dinov2-base"]


@dataclass(frozen=True)
class Embedded:
    """One entry per image. Copies of an image share a digest and a row of `features`."""

    digests: list[str]
    rows: np.ndarray  # -1 for an unreadable image
    features: np.ndarray  # (n_distinct_images, n_features), in order of first appearance
    failures: dict[int, str]


class Encoder:
    """Joins the levels of one or more backbones side by side. The first one reads class names."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = tuple(sources)
        self.backbones = [open_backbone(source) for source in sources]
        self.main = self.backbones[0]
        self.level_widths = [[b.layout.width] * b.layout.n_levels for b in self.backbones]

    def embed_images(self, images: Sequence[ImageSource]) -> Embedded:
        with Cache() as cache:
            pool = ThreadPoolExecutor(min(16, os.cpu_count() or 1))
            try:
                outcomes = _digest_all(cache, pool, images)
                readable = {d: image for d, image in zip(outcomes, images, strict=True) if isinstance(d, str)}
                reasons: dict[str, str] = {}
                for backbone in self.backbones:
                    reasons |= embed_missing(backbone, readable, cache, pool)
                    readable = {digest: image for digest, image in readable.items() if digest not in reasons}
            finally:
                pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the queue
            features = np.empty((len(readable), sum(map(sum, self.level_widths))), STORED)
            for row, digest in enumerate(readable):
                joined = b"".join(cache.get(backbone.key, digest) or b"" for backbone in self.backbones)
                features[row] = np.frombuffer(joined, STORED)
        rows = {digest: row for row, digest in enumerate(readable)}
        digests = [outcome if isinstance(outcome, str) else "" for outcome in outcomes]
        failures = {
            number: reasons.get(digest) or str(outcomes[number])
            for number, digest in enumerate(digests)
            if digest not in rows
        }
        return Embedded(digests, np.array([rows.get(d, -1) for d in digests], int), features, failures)

    def embed_classes(self, descriptions: Mapping[str, str]) -> np.ndarray | None:
        """Return (n_classes, width): the mean over each class's prompts. None without a text side."""
        if not self.main.layout.has_text:
            return None
        prompts = [_prompts(name, description) for name, description in descriptions.items()]
        kind = f"{self.main.key}-text"
        with Cache() as cache:
            stored = {text: cache.get(kind, text) for group in prompts for text in group}
            if missing := [text for text, value in stored.items() if value is None]:
                fresh = [row.tobytes() for row in unit(self.main.embed_texts(missing)).astype(STORED)]
                cache.put({kind: zip(missing, fresh, strict=True)})
                stored.update(zip(missing, fresh, strict=True))
        vectors = {text: np.frombuffer(value or b"", STORED) for text, value in stored.items()}
        return np.stack([np.mean([vectors[text] for text in group], 0, np.float32) for group in prompts])


def encoder_for(backbone: str, effort: str) -> Encoder:
    if effort not in ("normal", "high"):
        raise InputError(f"--effort is '{effort}'. Use 'normal' or 'high'.")
    sources = [resolve(backbone)]
    if effort == "high":
        sources.append(KNOWN[DEFAULT_BACKBONE] if sources[0] == SECOND_BACKBONE else SECOND_BACKBONE)
    return Encoder(sources)


def digest_files(files: Sequence[Path]) -> list[str]:
    """Return the files' content digests; an empty one for a file that cannot be opened."""
    with Cache() as cache:
        return [outcome if isinstance(outcome, str) else "" for outcome in _digest_each(cache, files)]


def load_thumbnails(digests: Iterable[str]) -> dict[str, bytes]:
    """Return JPEG thumbnails of embedded images, without opening the images again."""
    with Cache() as cache:
        return {digest: cache.get(THUMBNAILS, digest) or b"" for digest in digests}


def _digest_all(
    cache: Cache, pool: ThreadPoolExecutor, images: Sequence[ImageSource]
) -> list[str | UnreadableImageError]:
    outcomes = []
    with progress_bar("Checking for new files", len(images), shown_from=2_000) as advance:
        for batch in pool.map(
            partial(_digest_each, cache), (images[part] for part in blocks(len(images), 64))
        ):
            outcomes += batch
            advance(len(batch))
    return outcomes


def _digest_each(cache: Cache, images: Sequence[ImageSource]) -> list[str | UnreadableImageError]:
    outcomes: list[str | UnreadableImageError] = []
    for image in images:
        try:
            if isinstance(image, Path):
                check_file_size(image.stat().st_size)
                outcomes.append(cache.digest(image))
            else:
                pixels = read_image(image)
                outcomes.append(hashlib.sha256(str(pixels.size).encode() + pixels.tobytes()).hexdigest()[:32])
        except UnreadableImageError as error:
            outcomes.append(error)
        except OSError as error:
            outcomes.append(UnreadableImageError(error.strerror or str(error)))
    return outcomes


def _prompts(name: str, description: str) -> list[str]:
    words = re.sub(r"[_-]+|(?<=[a-z])(?=[A-Z])", " ", name)
    texts = [description, f"{words}, {description}"] if description else [p.format(words) for p in PROMPTS]
    # SigLIP was trained on lower case. A folder's name may hold bytes that are not text.
    return [text.lower().encode(errors="replace").decode() for text in texts]
