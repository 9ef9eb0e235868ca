"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Photos = Annotated[Path, typer.Argument(metavar="PHOTOS", help="A folder of images, read recursively.")]
Out = Annotated[Path, typer.Option("--out", "-o", metavar="OUT", help="The folder for the results.")]
Folders = Annotated[
    Literal["copy", "link"] | None, typer.Option(help="Also arrange the images in OUT/sorted/<label>.")
]
Backbone = Annotated[
    str,
    typer.Option(
        metavar="NAME", help="siglip2-base, dinov2-small, or a Hugging Face id or folder of those families."
    ),
]
Effort = Annotated[Literal["normal", "high"], typer.Option(help="'high' adds a second backbone.")]
Precision = Annotated[
    float, typer.Option(metavar="P", help="The share of 'sure' answers that must be right.")
]
