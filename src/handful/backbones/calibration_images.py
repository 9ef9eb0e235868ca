"""Generated images on which int8 activation ranges are measured.

They are the same everywhere, so an embedding never depends on the user's folder. They only need
to excite the network as widely as real images do: photos, drawings, digits, textures and blur.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from sklearn.datasets import load_digits, load_sample_images

SIDE = 224


def calibration_images(count: int = 32) -> list[Image.Image]:
    rng = np.random.default_rng(0)
    photos, digits = load_sample_images().images, load_digits().images
    images = []
    for number in range(count):
        if number % 4 < 2:
            image = _crop(photos[number % 2], rng)
        elif number % 4 == 2:
            image = _drawing(rng)
        elif number % 8 == 3:
            image = Image.fromarray((digits[number] * 15.9).astype(np.uint8))
            image = ImageOps.invert(image) if number % 16 == 3 else image
        else:
            image = _noise(rng)
        if number % 3 == 0:
            image = image.convert("L")
        if number % 5 == 0:
            image = image.resize((40, 40), Image.Resampling.BILINEAR)
        images.append(image.convert("RGB"))
    return images


def _crop(photo: np.ndarray, rng: np.random.Generator) -> Image.Image:
    height, width = photo.shape[:2]
    side = int(rng.uniform(80, height))
    left, top = rng.integers(width - side + 1), rng.integers(height - side + 1)
    return Image.fromarray(photo[top : top + side, left : left + side])


def _drawing(rng: np.random.Generator) -> Image.Image:
    image = Image.new("RGB", (SIDE, SIDE), tuple(rng.integers(256, size=3).tolist()))
    draw = ImageDraw.Draw(image)
    for _ in range(int(2 ** rng.uniform(0, 8))):
        centre, radii = rng.integers(SIDE, size=2), rng.uniform(3, 50, 2)
        box = [*(centre - radii).tolist(), *(centre + radii).tolist()]
        colour, kind = tuple(rng.integers(256, size=3).tolist()), rng.integers(3)
        if kind == 2:
            draw.text((box[0], box[1]), "Milk 42", fill=colour, font_size=int(radii[0] + 8))
        else:
            (draw.ellipse, draw.rectangle)[kind](box, fill=colour)
    return image


def _noise(rng: np.random.Generator) -> Image.Image:
    side = int(2 ** rng.uniform(3, 8))
    values = rng.normal(rng.uniform(60, 200), rng.uniform(5, 50), (side, side))
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))
