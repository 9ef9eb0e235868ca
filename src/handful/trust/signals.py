"""What predicts whether an answer is right: facts about the image, and about its class in this job."""

import numpy as np

from handful.arrays import lead
from handful.learn.scorer import HeldOut, Opinions

IMAGE_SIGNALS = ("one", "root_lead", "top", "direct_lead", "name_lead", "novelty")

# The log-odds of a right answer is a weighted sum of these products: image signal, class signal.
TERMS = (
    *((signal, "one") for signal in IMAGE_SIGNALS),
    ("one", "log_n_classes"),
    ("one", "chance"),
    ("one", "scarcity"),
    ("one", "share_without_examples"),
    ("one", "blind_share"),
    ("one", "share_with_one_example"),
    ("one", "class_lead"),
    ("one", "class_direct_lead"),
    ("one", "oversize"),
    ("root_lead", "chance"),
    ("root_lead", "class_lead"),
    ("root_lead", "scarcity"),
    ("direct_lead", "scarcity"),
)
PRIOR_IMAGES = 3


def image_signals(opinions: Opinions, novelty: np.ndarray) -> np.ndarray:
    """Return (n_images, len(IMAGE_SIGNALS)), about each image's best class."""
    best = opinions.final.argmax(1)
    columns = [
        np.ones(len(best)),
        np.sqrt(lead(opinions.final, best)),
        opinions.final.max(1) + 1 / opinions.final.shape[1],
        lead(opinions.direct, best),
        lead(opinions.names, best),
        novelty,
    ]
    return np.stack(columns, axis=1)


def blind_share(held_out: HeldOut, counts: np.ndarray) -> float:
    """The share of classes likely to go unrecognized, so that others confidently take their images.

    Those are the classes without examples, as far as names also fail on the classes that have some.
    """
    if not counts.any():
        return 0.0  # all classes are on an equal footing
    missed = np.sum(lead(held_out.opinions.names, held_out.classes) <= 0)
    return float(np.mean(counts == 0) * (missed + 2) / (len(held_out.classes) + 3))


def class_signals(folder: Opinions, held_out: HeldOut, counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return (n_classes,) arrays. A class whose images are all clear-cut is likely a real one."""
    n_classes = len(counts)
    best, held_out_best = folder.final.argmax(1), held_out.opinions.final.argmax(1)
    sizes = np.bincount(best, minlength=n_classes)

    def class_mean(in_folder: np.ndarray, in_held_out: np.ndarray) -> np.ndarray:
        leads = lead(in_folder, best)
        overall = (leads.sum() + lead(in_held_out, held_out_best).sum()) / max(
            len(best) + len(held_out_best), 1
        )
        return (np.bincount(best, leads, n_classes) + PRIOR_IMAGES * overall) / (sizes + PRIOR_IMAGES)

    return {
        "one": np.ones(n_classes),
        "log_n_classes": np.full(n_classes, np.log(min(n_classes, 15))),  # no more were seen in fitting
        "chance": np.full(n_classes, 1 / n_classes),
        "scarcity": 1 / (1 + counts),
        "share_without_examples": np.full(n_classes, np.mean(counts == 0)),
        "blind_share": np.full(n_classes, blind_share(held_out, counts)),
        "share_with_one_example": np.full(n_classes, np.mean(counts == 1)),
        "class_lead": class_mean(folder.final, held_out.opinions.final),
        "class_direct_lead": class_mean(folder.direct, held_out.opinions.direct),
        "oversize": np.log((sizes + 1) / (sizes + 1).mean()).clip(0),  # it may have swallowed another
    }
