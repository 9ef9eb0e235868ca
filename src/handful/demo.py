"""A small real job: handwritten digits (Alpaydin and Kaynak 1998), as bundled with scikit-learn."""

from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from handful.arrays import rank_in_group
from handful.atomic import new_folder, write_file
from handful.errors import InputError
from handful.inputs.tables import format_table

EXAMPLES_PER_CLASS = 5
N_PHOTOS = 300
MARKER = ".handful-demo"


def lay_out_demo(folder: Path) -> None:
    """Write examples/, photos/ and truth.csv, unless an earlier demo has."""
    if (folder / MARKER).exists():
        return
    if folder.exists():
        if not folder.is_dir() or any(folder.iterdir()):
            raise InputError(f"'{folder}' already exists and is no demo. Choose a new folder with -o.")
        folder.rmdir()
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    is_example = rank_in_group(digits.target[order]) < EXAMPLES_PER_CLASS
    photos = {f"digit-{row:04d}.png": row for row in order[~is_example][:N_PHOTOS]}
    files = {f"photos/{name}": row for name, row in photos.items()}
    files |= {f"examples/{digits.target[row]}/digit-{row:04d}.png": row for row in order[is_example]}
    with new_folder(folder) as partial:
        for name, row in files.items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            ink = Image.fromarray((255 - digits.images[row] * 255 / 16).astype(np.uint8))
            ink.resize((96, 96), Image.Resampling.BICUBIC).save(partial / name)
        truth = sorted((name, str(digits.target[row])) for name, row in photos.items())
        write_file(partial / "truth.csv", format_table(("path", "label"), truth))
        (partial / MARKER).touch()
