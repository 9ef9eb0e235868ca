"""Save a Matplotlib figure."""

import io
import warnings
from pathlib import Path

from matplotlib.figure import Figure

from handful.atomic import write_file


def write_figure(figure: Figure, path: Path) -> None:
    picture = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a glyph that the font lacks
        figure.savefig(picture, format="png", dpi=130, bbox_inches="tight")
    write_file(path, picture.getvalue())
