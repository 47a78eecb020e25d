"""`score`: users' images against their truths."""

from collections.abc import Sequence

from deepphasecut.api.arrays import Array, finite, like, object_shape, to_tensor
from deepphasecut.api.colour import Channels
from deepphasecut.metrics import score_batch
from deepphasecut.runtime.errors import InputError


def score(
    image: Array, truth: Array, *, shape: Sequence[int] | int | None = None, channel_axis: int | None = None
) -> dict[str, Array]:
    """Return each image's PSNR and SSIM, raw and aligned, with its `error` and `phase_error`.

    Raw compares the image as it is, and aligned takes its best twin, shift and global phase. Those
    compare complex images by magnitude. `error` is ‖image − truth‖ / ‖truth‖ on complex values, after the
    best twin, sub-pixel shift and global phase. `phase_error` is the RMS difference of their phases in
    radians, weighted by the truth's magnitude. The last two axes are the image, unless `shape` is given.
    With a `channel_axis`, all channels of a picture take the same twin and shift.
    """
    found = finite("image", to_tensor("image", image))
    wanted = finite("truth", to_tensor("truth", truth)).to(found.device)
    if found.shape != wanted.shape:
        raise InputError(f"image has shape {tuple(found.shape)}, but truth has {tuple(wanted.shape)}.")
    channels = 1
    if channel_axis is not None:
        colour = Channels("image", found, channel_axis, shape)
        found, wanted, channels = colour.to_the_batch(found), colour.to_the_batch(wanted), colour.count
    sides = object_shape("image", found, shape)
    scores = score_batch(found.reshape(-1, *sides), wanted.reshape(-1, *sides), channels)
    batch = found.shape[: -len(sides) - (channel_axis is not None)]
    return {name: like(image, values.reshape(batch)) for name, values in scores.items()}
