"""From a phased volume to the crystal's shape, displacement and strain, on an orthogonal grid.

The scattered amplitude is ∫ ρ exp(−i q·r) dr, with the sign of `fftn`. About the peak at G the object is then
x = ρ exp(−i G·u), so the displacement along G is −phase / |G|, and the strain is its slope along G. The twin
x*(−r) has the displacement −u(−r) and the strain ε(−r). Like `centres`, this works on NumPy.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from deepphasecut.physics.diffractometers import Sampling

MARGIN = 3
"""In voxels, around the support."""
LONGEST_SIDE = 256


@dataclass(frozen=True)
class Crystal:
    """The maps are indexed by z, y and x. Without a geometry those are the frames, rows and columns."""

    spacing: float
    """In nanometres, or 1 without a geometry."""
    scattering_vector: np.ndarray | None
    magnitude: np.ndarray
    uncertainty: np.ndarray
    level: float
    """The magnitude at the surface: half of that inside."""
    phase: np.ndarray
    """Unwrapped, without its mean and its ramp. This and the next two are NaN away from the object."""
    displacement: np.ndarray | None
    """Along the scattering vector, in nanometres."""
    strain: np.ndarray | None
    """Along the scattering vector, against the crystal's mean lattice. Tension is positive."""

    @property
    def inside(self) -> np.ndarray:
        return self.magnitude > self.level

    @cached_property
    def size(self) -> np.ndarray:
        """The surface's extent along x, y and z."""
        return self.spacing * np.ptp(self.surface()[0], axis=0)[::-1]

    def surface(self, step: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return the corners as indices of the maps, and the triangles between them."""
        from skimage.measure import marching_cubes

        # Unsmoothed, a facet that is oblique to the voxels has ripples, and their crests would set the size.
        smooth = ndimage.gaussian_filter(self.magnitude / self.level, 0.7 * step)[::step, ::step, ::step]
        corners, triangles, *_ = marching_cubes(np.pad(smooth, 1), min(1, 0.9 * smooth.max()))
        return (corners - 1) * step, triangles


def crystal_of(
    x: np.ndarray, support: np.ndarray, uncertainty: np.ndarray, sampling: Sampling | None
) -> Crystal:
    from skimage.restoration import unwrap_phase

    (box,) = ndimage.find_objects(support.astype(np.uint8))
    x, support, uncertainty = (np.pad(values[box], MARGIN) for values in (x, support, uncertainty))
    peak = float(abs(x).max())
    x = without_ramp(x.astype(complex) / peak)
    voxel = np.eye(3)[::-1] if sampling is None else sampling.voxel
    spacing, indices = _orthogonal(support, voxel)

    def at(values: np.ndarray, order: int, offset: np.ndarray | float = 0) -> np.ndarray:
        return ndimage.map_coordinates(values, np.moveaxis(indices + offset, -1, 0), order=order)

    resampled = at(x, 3)
    magnitude = abs(resampled)
    level = np.quantile(magnitude, 0.5, weights=magnitude**2, method="inverted_cdf") / 2
    near = (at(support.astype(float), 1) > 0.5) | ndimage.binary_dilation(magnitude > level, iterations=2)
    phase = unwrap_phase(np.ma.array(np.angle(resampled), mask=~near), rng=0).filled(np.nan)
    inside, q, strain = magnitude > level, None, None
    if sampling is not None:
        q = sampling.scattering_vector
        length = np.linalg.norm(q)
        # A difference of wrapped phases has no step where a dislocation's unwrapped phase must have one.
        step = spacing * (q / length) @ np.linalg.inv(voxel)
        pairs = np.array([at(x, 3, step) * resampled.conj(), resampled * at(x, 3, -step).conj()])
        # At the surface one neighbour is empty, and its phase means nothing.
        slope = np.average(np.angle(pairs), 0, abs(pairs) ** 2 + 1e-30) / spacing
        rest = slope[inside].mean()  # The ramp gave less weight to the voxels at the surface.
        phase -= rest * (indices @ voxel @ q) / length
        strain = np.where(near, (rest - slope) / length, np.nan)
    phase -= phase[inside].mean()
    displacement = None if q is None else -phase / np.linalg.norm(q)
    deviation = at(uncertainty.astype(float), 1)
    return Crystal(spacing, q, peak * magnitude, deviation, float(peak * level), phase, displacement, strain)


def without_ramp(x: np.ndarray) -> np.ndarray:
    """Remove the mean slope of the phase, which the choice of the pattern's centre decides."""
    for axis, place in enumerate(np.ix_(*map(np.arange, x.shape))):
        lines = np.moveaxis(x, axis, 0)
        pairs = lines[1:] * lines[:-1].conj()
        rough = np.angle(pairs.sum())
        rest = (np.angle(pairs * np.exp(-1j * rough)) * abs(pairs)).sum() / (abs(pairs).sum() or 1)
        x = x * np.exp(-1j * (rough + rest) * place)
    return x


def _orthogonal(support: np.ndarray, voxel: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the spacing of a cubic grid about the support, and each of its points as the array's indices.

    The spacing is that of the closest planes of voxels.
    """
    inverse = np.linalg.inv(voxel)
    places = np.argwhere(support) @ voxel
    low, extent = places.min(0), np.ptp(places, axis=0)
    spacing = max(1 / np.linalg.norm(inverse, axis=0).max(), extent.max() / (LONGEST_SIDE - 2 * MARGIN - 2))
    x, y, z = (
        first + spacing * np.arange(-MARGIN, np.ceil(length / spacing) + MARGIN + 1)
        for first, length in zip(low, extent, strict=True)
    )
    return float(spacing), np.stack(np.meshgrid(z, y, x, indexing="ij")[::-1], -1) @ inverse
