"""Simulated objects in an empty field, as coherent imaging meets them, and the phases that they may carry."""

import math
from collections.abc import Callable

import numpy as np
from scipy import ndimage

Shape = tuple[int, ...]


class Canvas:
    """Coordinates about a random place and axis, in which an object spans about −1 to 1."""

    def __init__(self, shape: Shape, rng: np.random.Generator, picture: Callable[[], np.ndarray]) -> None:
        self.shape, self.rng, self.picture = shape, rng, picture
        size = rng.uniform(0.4, 1.05)
        self.pixels = size * min(shape) / 2
        """In one unit of the coordinates."""
        y, x = (
            (np.linspace(-1, 1, side, dtype=np.float32) - (1 - size) * rng.uniform(-0.6, 0.6)) / size
            for side in shape
        )
        angle = rng.uniform(0, math.pi) * (rng.random() < 0.75)
        self.y = y[:, None] * math.cos(angle) + x * math.sin(angle)
        self.x = x * math.cos(angle) - y[:, None] * math.sin(angle)
        self._edge = rng.choice([0.01, 1, 1.5])

    def inside(self, depth: np.ndarray) -> np.ndarray:
        """Return how much of each pixel lies where `depth` is positive."""
        return np.clip(0.5 + depth * float(self.pixels / self._edge), 0, 1)

    def outline(self) -> np.ndarray:
        """Return the depth below the surface of a faceted or a rounded shape."""
        rng = self.rng
        if rng.random() < 0.4:
            count = int(rng.integers(3, 9))
            turns = (2 * math.pi * (np.arange(count) + rng.normal(0, 0.1, count)) / count).tolist()
            faces = [rng.uniform(0.5, 0.9) - self.x * math.cos(t) - self.y * math.sin(t) for t in turns]
            return np.minimum(np.min(faces, 0), 1.2 - np.hypot(self.x, self.y))
        bumps = rng.uniform(0, 0.15) * field(self.shape, self.pixels * rng.uniform(0.1, 0.5), rng)
        return 0.85 + bumps - np.hypot(self.x, self.y * rng.uniform(1, 1.6))

    def distance(self, reach: float = 0.7) -> np.ndarray:
        """Return the distance from a random point."""
        down, right = self.rng.uniform(-reach, reach, 2).tolist()
        return np.hypot(self.y - down, self.x - right)


def grain(canvas: Canvas) -> np.ndarray:
    """A flat or domed particle, which may be textured and hollow."""
    rng, depth = canvas.rng, canvas.outline()
    thickness = (depth.clip(0) / rng.uniform(0.1, 0.8)).clip(1e-6, 1) ** float(rng.choice([0, 0, 0.5, 1]))
    texture = rng.uniform(0, 0.4) * field(canvas.shape, math.exp(rng.uniform(-0.3, 2)), rng)
    hollow = canvas.inside(depth - rng.uniform(0.1, 0.5)) * float(rng.choice([0, 0, 0, 0.5, 1]))
    return canvas.inside(depth) * thickness * (1 + texture * (rng.random() < 0.7)).clip(0.1) * (1 - hollow)


def cell(canvas: Canvas) -> np.ndarray:
    """A photograph's texture within a membrane."""
    rng, depth = canvas.rng, canvas.outline()
    membrane = (1 - canvas.inside(depth - rng.uniform(0.03, 0.15))) * rng.uniform(-0.2, 0.6)
    return canvas.inside(depth) * (rng.uniform(0, 0.4) + canvas.picture() + membrane).clip(0)


def cluster(canvas: Canvas) -> np.ndarray:
    """Spheres in projection, or discs, from single pixels up."""
    rng, image = canvas.rng, np.zeros(canvas.shape, np.float32)
    usual, power = math.exp(rng.uniform(-3.3, -0.9)), float(rng.choice([0, 0.5]))
    for _ in range(int(rng.integers(2, 4 + int(min(30, 2 / usual))))):
        radius = max(usual * rng.uniform(0.7, 1.3), 0.7 / canvas.pixels)
        away = canvas.distance(0.9 - radius)
        height = (1 - (away / radius) ** 2).clip(0.05) ** power
        image += canvas.inside(radius - away) * height * rng.uniform(0.5, 1)
    return image


def target(canvas: Canvas) -> np.ndarray:
    """Apertures of a test pattern: groups of bars, or a star's spokes."""
    rng, x, y = canvas.rng, canvas.x, canvas.y
    if rng.random() < 0.2:
        radius, spokes = np.hypot(x, y), int(rng.integers(3, 14))
        return canvas.inside(np.minimum(radius * np.sin(spokes * np.arctan2(y, x)) / spokes, 0.9 - radius))
    image = np.zeros(canvas.shape, np.float32)
    for _ in range(rng.integers(2, 7)):
        (x, y), (down, right) = (y, x), rng.uniform(-0.6, 0.6, 2).tolist()
        width = max(math.exp(rng.uniform(-3.5, -1.8)), 0.6 / canvas.pixels)
        length, breadth = rng.uniform(0.1, 0.4), width * (2 * int(rng.choice([1, 1, 3, 3, 5])) - 1)
        bars = width - abs((x - right + 2 * width) % (4 * width) - 2 * width)
        group = np.minimum(length - abs(y - down), min(breadth, 0.4) - abs(x - right))
        image = np.maximum(image, canvas.inside(np.minimum(bars, group)))
    return image * (1 + rng.uniform(0, 0.15) * field(canvas.shape, canvas.pixels / 4, rng))


def isolated(shape: Shape, rng: np.random.Generator, picture: Callable[[], np.ndarray]) -> np.ndarray:
    """Return one object's magnitude, with a peak of 1. `picture` gives photographs, for texture."""
    canvas = Canvas(shape, rng, picture)
    image = (grain, grain, cell, cluster, target)[rng.integers(5)](canvas)
    # A prior that had seen no small inclusion or void would erase one.
    for _ in range((0, 0, 1, 3)[rng.integers(4)]):
        spot = canvas.inside(rng.uniform(0.8, 4) / canvas.pixels - canvas.distance(0.5))
        image = image * (1 + spot * rng.uniform(-1.5, 1.5)).clip(0)
    if rng.random() < 0.3:  # The pattern fades before the detector's edge.
        image = ndimage.gaussian_filter(image, rng.uniform(0.4, 1.4))
    return (image / image.max()).astype(np.float32) if image.max() > 0 else isolated(shape, rng, picture)


def phase_factor(magnitude: np.ndarray, detail: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a smooth phase. It may follow the thickness or a `detail`, wind, or change sign."""
    shape = magnitude.shape
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in shape)
    y, kind = y[:, None], rng.random()
    waves = field(shape, min(shape) * math.exp(rng.uniform(-2.8, -1.3)), rng)
    if kind < 0.1:
        return np.tanh(rng.uniform(1, 8) * (waves + rng.random())) * np.exp(2j * math.pi * rng.random())
    weights = rng.normal(0, math.exp(rng.uniform(-2, 0.7)), 5).tolist()
    phase = sum(weight * term for weight, term in zip(weights, (x, y, x * y, x**2, y**2), strict=True))
    phase = phase + rng.uniform(0, 2 * math.pi) + rng.uniform(-1.2, 1.6) * (kind < 0.5) * waves
    phase = phase + rng.choice([0, 0, 0.3, 1, 2]) * rng.normal() * (
        magnitude if rng.random() < 0.5 else detail
    )
    if kind < 0.15:
        phase = phase + rng.choice([-1, 1]) * np.arctan2(y - rng.normal(0, 0.2), x - rng.normal(0, 0.2))
    return np.exp(1j * phase.astype(np.float32))


def field(shape: tuple[int, ...], width: float, rng: np.random.Generator) -> np.ndarray:
    """Return noise of mean 0 and variance 1 that is smooth over `width` pixels."""
    spectrum = ndimage.fourier_gaussian(np.fft.rfft2(rng.standard_normal(shape, np.float32)), width, shape[1])
    spectrum[0, 0] = 0
    values = np.fft.irfft2(spectrum, shape)
    return values / values.std()
