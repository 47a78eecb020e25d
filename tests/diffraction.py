"""Simulated detector frames, made with NumPy alone."""

import numpy as np
from scipy import ndimage

from deepphasecut.detector.preparation import prepare
from deepphasecut.detector.recordings import open_recording
from deepphasecut.detector.settings import Settings


def specimen(side=14, axes=2, phase=0.0, seed=0):
    """A textured blob with an uneven edge. `phase` is the RMS of its smooth phase, in radians."""
    rng = np.random.default_rng(seed)

    def smooth(sigma):
        noise = ndimage.gaussian_filter(rng.normal(size=(side,) * axes), sigma)
        return (noise - noise.mean()) / noise.std()

    radius = np.linalg.norm(np.indices((side,) * axes) - (side - 1) / 2, axis=0) / (side / 2)
    x = (radius < 0.85 + 0.12 * smooth(side / 8)) * (1 + 0.3 * smooth(1)).clip(0.3)
    return x * np.exp(1j * phase * smooth(side / 8)) if phase else x


def intensities(x, shape=(40, 40), centre=None, photons=None, seed=0):
    """Return the pattern with zero frequency at `centre`, which needn't be a whole pixel."""
    centre = np.array(shape) // 2 if centre is None else centre
    spectrum = x
    for side, index in zip(shape, centre, strict=True):
        turns = np.outer(np.arange(len(spectrum)), np.arange(side) - index) / side
        spectrum = np.tensordot(spectrum, np.exp(-2j * np.pi * turns) / side**0.5, (0, 0))
    exact = np.abs(spectrum) ** 2
    gain = photons and photons / (np.abs(x) ** 2).sum()
    return np.random.default_rng(seed).poisson(exact * gain) / gain if photons else exact


def prepared(source, **options):
    settings = Settings(**options)
    with open_recording(source, settings) as recording:
        return prepare(next(recording.exposures), settings)


def psnr(image, x):
    """Score magnitudes at the best twin and shift, with the error of the whole field charged to x's box."""
    truth = np.zeros(image.shape)
    truth[tuple(map(slice, x.shape))] = np.abs(x)
    overlap = max(
        np.fft.ifftn(np.fft.fftn(truth) * np.fft.fftn(np.abs(one)).conj()).real.max()
        for one in (image, np.flip(image))
    )
    error = (truth**2).sum() + (np.abs(image).astype(float) ** 2).sum() - 2 * overlap
    return 10 * np.log10(truth.max() ** 2 * x.size / max(error, 1e-12))
