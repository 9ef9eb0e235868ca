"""The confusion matrix as a picture."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from handful.outputs.figures import write_figure

MAX_NUMBERED, MAX_NAMED = 30, 100


def draw_confusion(counts: np.ndarray, rows: list[str], columns: list[str], path: Path) -> None:
    """Color shows the share of each true class, so that a small class's errors stand out too."""
    side = min(2.5 + 0.42 * len(rows), 18)
    figure = Figure(figsize=(side, side))
    axes = figure.subplots()
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(
        xlabel="predicted",
        ylabel="true",
        title=f"{counts.trace() / counts.sum():.1%} of {counts.sum():,} images right",
    )
    if len(rows) <= MAX_NAMED:
        text: dict[str, Any] = {"parse_math": False, "fontsize": 9}  # a name with dollar signs is no formula
        axes.set_yticks(range(len(rows)), [name[:40] for name in rows], **text)
        axes.set_xticks(
            range(len(columns)),
            [name[:40] for name in columns],
            rotation=45,
            ha="right",
            rotation_mode="anchor",
            **text,
        )
    if len(rows) <= MAX_NUMBERED:
        for row, column in np.argwhere(counts):
            color = "white" if shares[row, column] > 0.55 else "black"
            axes.text(
                column, row, str(counts[row, column]), ha="center", va="center", color=color, fontsize=9
            )
    write_figure(figure, path)
