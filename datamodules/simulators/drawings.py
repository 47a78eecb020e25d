"""Cartoon faces and overlapping leaves: enough to try a pipeline before its real pictures arrive."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def write_face(path: Path, rng: np.random.Generator) -> None:
    """Draw a face with its eyes where CelebA aligns them."""
    picture = Image.new("L", (178, 218), int(rng.integers(256)))
    draw = ImageDraw.Draw(picture)

    def oval(x: float, y: float, width: float, height: float, shade: float) -> None:
        width, height = width * rng.uniform(0.88, 1.12), height * rng.uniform(0.88, 1.12)
        draw.ellipse((x - width, y - height, x + width, y + height), round(shade))

    skin, hair, middle = rng.uniform(90, 230), rng.uniform(10, 160), rng.normal(89, 2)
    oval(89, 105, 55, 75, hair)
    oval(89, 122, 42, 55, skin)
    for eye in (middle - 19, middle + 19):
        oval(eye, 101, 11, 2, hair)
        oval(eye, 111, 8, 4, 235)
        oval(eye, 111, 3.5, 3.5, 25)
    oval(middle, 135, 7, 4, 0.7 * skin)
    oval(middle, 153, 16, rng.uniform(2, 7), 0.45 * skin)
    picture.filter(ImageFilter.GaussianBlur(1)).save(path, "JPEG", quality=92)


def write_leaves(path: Path, rng: np.random.Generator, side: int = 512) -> None:
    """Draw the dead-leaves model, whose discs of power-law sizes have a photograph's spectrum."""
    picture = Image.new("L", (side, side), 128)
    draw = ImageDraw.Draw(picture)
    for x, y, quantile, shade in rng.random((1500, 4)):
        draw.circle((side * x, side * y), 6 / np.sqrt(quantile + 0.002), int(255 * shade))
    picture.filter(ImageFilter.GaussianBlur(0.7)).save(path, "PNG")
