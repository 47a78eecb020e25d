"""The pictures of a volume: its peak, three slices through each map, its surface and its blur."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, LightSource, LogNorm, Normalize
from matplotlib.figure import Figure
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from mpl_toolkits.mplot3d.art3d import Poly3DCollection
from scipy import ndimage

from deepphasecut.detector.peaks import Peak
from deepphasecut.detector.phasing import Phased
from deepphasecut.physics.crystals import Crystal
from deepphasecut.report.html import data_uri

MESH = 48
"""The most voxels along a side of the surface that is drawn."""
_STORED = ("frames", "rows", "columns")


def volume_figures(phased: Phased, crystal: Crystal) -> dict[str, str]:
    assert phased.prepared.peak is not None
    top = crystal.magnitude.max()
    signed = {"Phase in radians, unwrapped and without its ramp": crystal.phase}
    if crystal.strain is not None:
        signed["Strain along the scattering vector (arrow), in percent"] = 100 * crystal.strain
    figures = {
        "Pattern: sums along each axis. Stray peaks are outlined, and left out": _peak(phased.prepared.peak),
        "Magnitude over its peak": _slices(crystal, crystal.magnitude / top, "viridis", Normalize(0, 1)),
    }
    for caption, values in signed.items():
        shown = np.where(crystal.inside, values, np.nan)
        figures[caption] = _slices(
            crystal, shown, "RdBu_r", _about_zero(shown), arrow=values is not crystal.phase
        )
    deviation = crystal.uncertainty / top
    colours = "phase" if crystal.strain is None else "strain in percent"
    return figures | {
        "Uncertainty: standard deviation over the peak magnitude": _slices(
            crystal, deviation, "cividis", Normalize(0, deviation.max() or 1)
        ),
        f"Surface at half the inner magnitude, from two sides, coloured by {colours}": _surface(
            crystal, list(signed.values())[-1]
        ),
        "Blur that the fit learned: the share of a voxel's light in each plane about it": _blur(phased.blur),
    }


def _figure(height: float = 2.7) -> Figure:
    return Figure(figsize=(7.5, height), dpi=100, layout="constrained")


def _about_zero(values: np.ndarray) -> Normalize:
    return CenteredNorm(0, float(np.nanquantile(abs(values), 0.99)) or 1)


def _unit(crystal: Crystal) -> str:
    return "voxels" if crystal.scattering_vector is None else "nm"


def _peak(peak: Peak) -> str:
    figure, top = _figure(), max(sums.max() for sums in peak.projections)
    shares = [sums / top for sums in peak.projections]
    least = max(1e-8, min(np.quantile(share[share > 0], 0.02) for share in shares) / 2)
    for axis, axes in enumerate(figure.subplots(1, 3)):
        drawn = axes.imshow(shares[axis].clip(least), "magma", norm=LogNorm(least, 1), aspect="auto")
        if peak.strays.any():
            axes.contour(peak.strays.any(axis), [0.5], colors="cyan", linewidths=1)
        down, across = _STORED[:axis] + _STORED[axis + 1 :]
        axes.set(xlabel=across, ylabel=down, xticks=[], yticks=[])
    figure.colorbar(drawn)
    return data_uri(figure)


def _slices(crystal: Crystal, values: np.ndarray, colours: str, norm: Normalize, arrow: bool = False) -> str:
    """They cross at the centre of mass, and have one scale."""
    figure = _figure()
    middle = np.round(ndimage.center_of_mass(crystal.inside)).astype(int)
    half = crystal.spacing * np.array(values.shape) / 2
    for axis, axes in enumerate(figure.subplots(1, 3)):
        up, across = (other for other in range(3) if other != axis)
        extent = (-half[across], half[across], -half[up], half[up])
        drawn = axes.imshow(
            values.take(middle[axis], axis), colours, norm=norm, origin="lower", extent=extent
        )
        limits = (-half.max(), half.max())
        axes.set(xlabel="zyx"[across], ylabel="zyx"[up], xticks=[], yticks=[], xlim=limits, ylim=limits)
        axes.set_facecolor(colormaps[colours](0.0) if norm.vmin == 0 else "0.7")
        if arrow and crystal.scattering_vector is not None:
            direction = crystal.scattering_vector[::-1] / np.linalg.norm(crystal.scattering_vector)
            tip = 0.87 + 0.12 * direction[[across, up]]
            axes.annotate("", tuple(tip), (0.87, 0.87), "axes fraction", arrowprops={"arrowstyle": "->"})
        if axis == 0:
            _scale_bar(axes, half.max() * 0.7, _unit(crystal), "white" if norm.vmin == 0 else "black")
    figure.colorbar(drawn)
    return data_uri(figure)


def _scale_bar(axes: Axes, longest: float, unit: str, colour: str) -> None:
    decade = 10 ** np.floor(np.log10(longest))
    length = max(digit * decade for digit in (1, 2, 5) if digit * decade <= longest)
    bar = AnchoredSizeBar(
        axes.transData,
        length,
        f"{length:g} {unit}",
        "lower left",
        color=colour,
        frameon=False,
        size_vertical=longest / 30,
    )
    axes.add_artist(bar)


def _surface(crystal: Crystal, values: np.ndarray) -> str:
    figure, shape = _figure(3.6), np.array(values.shape)
    corners, triangles = crystal.surface(int(np.ceil(shape.max() / MESH)))
    on_faces = ndimage.map_coordinates(np.nan_to_num(values), corners[triangles].mean(1).T, order=1)
    scale = ScalarMappable(_about_zero(on_faces), "coolwarm")
    # matplotlib's third axis is up, so it gets z, x and y: a turn, and no mirror image.
    faces = (crystal.spacing * (corners - (shape - 1) / 2))[:, [0, 2, 1]][triangles]
    normals = np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0])
    # marching_cubes leaves some triangles without area, which have no normal.
    drawn = np.linalg.norm(normals, axis=1) > 0
    limits, unit = (-abs(faces).max(), abs(faces).max()), _unit(crystal)
    for number, (elevation, azimuth) in enumerate([(25, -60), (-25, 120)], start=1):
        axes: Any = figure.add_subplot(1, 2, number, projection="3d", elev=elevation, azim=azimuth)
        light = LightSource(azdeg=70 - azimuth, altdeg=elevation + 20)
        shades = 0.45 + 0.55 * abs(normals[drawn] @ light.direction) / np.linalg.norm(normals[drawn], axis=1)
        colours = scale.to_rgba(on_faces[drawn])[:, :3] * shades[:, None]
        axes.add_collection3d(Poly3DCollection(faces[drawn], facecolors=colours, antialiased=False))
        axes.set(xlim=limits, ylim=limits, zlim=limits, xlabel=f"z, {unit}", ylabel="x", zlabel="y")
        axes.set_box_aspect((1, 1, 1), zoom=0.88)
        axes.locator_params(nbins=4)
    figure.colorbar(scale, ax=axes, shrink=0.8, pad=0.08)
    return data_uri(figure)


def _blur(blur: np.ndarray) -> str:
    figure, (share, *widths) = _figure(), blur
    reach = int(max(3, np.ceil(3 * max(widths)) if share else 0))
    offsets = np.arange(-reach, reach + 1)
    point = (offsets == 0).astype(float)
    for axes, name, width in zip(figure.subplots(1, 3, sharey=True), _STORED, widths, strict=True):
        spread = ndimage.gaussian_filter(point, width, mode="constant")
        axes.bar(offsets, (1 - share) * point + share * spread)
        axes.set(xlabel=f"{name}, in bins", title=f"{share:.0%} over σ = {width:.2f}" if share else "none")
    return data_uri(figure)
