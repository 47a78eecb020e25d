"""Simulated objects unlike any training set."""

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont


def text(rng):
    picture = Image.new("L", (64, 64))
    lines = ["".join(rng.choice(list("ABCDEFGHKMNPRSabdefghkmnpqrs2345789"), 9)) for _ in range(4)]
    font = ImageFont.load_default(int(rng.integers(10, 16)))
    ImageDraw.Draw(picture).text(rng.integers(0, 5, 2).tolist(), "\n".join(lines), 255, font)
    image = np.asarray(picture) / 255
    return image if rng.random() < 0.5 else 1 - image


def dots(rng):
    return (rng.random((64, 64)) < rng.uniform(0.005, 0.04)) * rng.uniform(0.5, 1, (64, 64))


def bars(rng):
    image = np.zeros((64, 64))
    for _ in range(5):  # groups of three, as on a resolution target
        width, (top, left) = rng.integers(1, 5), rng.integers(0, 44, 2)
        group = np.tile(np.arange(5 * width) // width % 2 == 0, (5 * width, 1))
        image[top : top + 5 * width, left : left + 5 * width] = group if rng.random() < 0.5 else group.T
    return image


def noise(rng):
    return rng.random((64, 64))


def unlike_objects(count, seed):
    rng = np.random.default_rng(seed)
    kinds = (text, dots, bars, noise)
    return {
        kind.__name__: torch.tensor(np.stack([kind(rng) for _ in range(count)])).float() for kind in kinds
    }
