"""A simulated crystal of known size and strain comes back in nanometres, in its maps and in its files."""

import base64
import json
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
from diffraction import prepared
from rocking import OPTIONS, scattered, scattering_vectors, write_frames, write_spec

import deepphasecut as dpc
from deepphasecut.cli.main import main
from deepphasecut.detector import job, output
from deepphasecut.formats.recordings import opened
from deepphasecut.physics.crystals import crystal_of

SIZE = np.array([330, 240, 270])
GRID, STEP, DISTANCE = (32, 32, 32), 0.012, 0.25
Q = scattering_vectors(GRID, step=STEP, distance=DISTANCE)
ALONG = Q[16, 16, 16] / np.linalg.norm(Q[16, 16, 16])
SHEARED = OPTIONS | {"step": STEP, "distance": DISTANCE}
QUICK = {"kind": "intensity", "starts": 2, "schedule": "300 hio, 60 er", "threshold": 0.2, "blur": False}


def amplitudes(displacement):
    """A block along the laboratory's axes. `displacement` takes the distance along the scattering vector."""
    places = np.stack(np.meshgrid(*(np.arange(7.5, side, 15) - side / 2 for side in SIZE)), -1).reshape(-1, 3)
    return scattered(Q, places, np.outer(displacement(places @ ALONG), ALONG))


def stretched(s):
    """The strain is 1.5e-3 × (1 − (s / 150)²): tension in the middle, whichever twin is found."""
    return 1.5e-3 * (s - s**3 / 3 / 150**2)


@pytest.fixture(scope="module")
def spectrum():
    return amplitudes(stretched)


@pytest.fixture(scope="module")
def counts(spectrum):
    return (
        np.random.default_rng(0).poisson(1e8 * abs(spectrum) ** 2 / (abs(spectrum) ** 2).sum()).astype("i4")
    )


@pytest.fixture(scope="module")
def phased(counts):
    return next(dpc.reconstruct_patterns(counts, **QUICK, **SHEARED))


def known(spectrum, twin=False):
    """Skip the phasing."""
    x = np.fft.fftshift(np.fft.ifftn(np.fft.ifftshift(spectrum.conj() if twin else spectrum)))
    sampling = prepared(abs(spectrum), kind="amplitude", **SHEARED).sampling
    return crystal_of(x, abs(x) > 0.15 * abs(x).max(), 0.1 * abs(x), sampling)


def compare(crystal, name, truth):
    """Return a map's scale against the truth, and its relative error, 30 nm or more below the surface."""
    places = crystal.spacing * np.moveaxis(np.indices(crystal.inside.shape)[::-1], 0, -1)
    places = places - places[crystal.inside].mean(0)
    deep = (abs(places) < SIZE / 2 - 30).all(-1)
    found, expected = getattr(crystal, name)[deep], truth(places[deep] @ ALONG)
    return np.polyfit(expected, found, 1)[0], np.std(found - expected) / np.std(expected)


def strain(s):
    return -1.5e-3 * (s / 150) ** 2


@pytest.mark.parametrize("twin", [False, True])
def test_size_and_strain_of_either_twin(spectrum, twin):
    crystal = known(spectrum, twin)
    assert crystal.size == pytest.approx(SIZE, rel=0.03)
    assert crystal.inside.sum() * crystal.spacing**3 == pytest.approx(SIZE.prod(), rel=0.06)
    scale, error = compare(crystal, "strain", strain)
    assert scale == pytest.approx(1, abs=0.1) and error < 0.2  # The pattern's edge leaves ripples.
    assert abs(crystal.strain[crystal.inside].mean()) < 2e-5


def test_size_and_strain_from_the_counts_alone(phased):
    # A block's side is √12 standard deviations. Its extent also takes in the bumps of so short a search.
    lengths = 12**0.5 * phased.crystal.spacing * np.argwhere(phased.crystal.inside).std(0)[::-1]
    assert lengths == pytest.approx(SIZE, rel=0.03) and phased.crystal.size == pytest.approx(SIZE, rel=0.05)
    scale, error = compare(phased.crystal, "strain", strain)
    assert scale == pytest.approx(1, abs=0.1) and error < 0.3


def test_a_displacement_of_over_a_turn_is_unwrapped_and_the_twin_has_the_opposite():
    def bent(s):
        return 0.2 * (s / 150) ** 2

    spectrum = amplitudes(lambda s: bent(s) + 5e-4 * s)
    crystal, twin = known(spectrum), known(spectrum, twin=True)
    assert np.ptp(crystal.phase[crystal.inside]) > 2 * np.pi
    assert compare(crystal, "displacement", bent)[1] < 0.1
    assert compare(twin, "displacement", lambda s: -bent(s))[1] < 0.1


def test_a_dislocation_leaves_no_step_in_the_strain(phased):
    z, y, x = np.indices((20, 20, 20)) - 9.5
    ball = np.sqrt(x**2 + y**2 + z**2) < 9
    screw = ball * np.exp(1j * np.arctan2(y, x))
    crystal = crystal_of(screw, ball, 0 * x, phased.prepared.sampling)
    # Two voxels from the core the phase turns by half a radian a voxel, and a step by 2π.
    turns = abs(crystal.strain[crystal.inside]) * crystal.spacing * np.linalg.norm(crystal.scattering_vector)
    assert np.quantile(turns, 0.99) < 1.2 and np.ptp(crystal.phase[crystal.inside]) > 6


def read_vti(path):
    """Follow VTK's description of its XML formats: base64 of a byte count and the values, x fastest."""
    image = ElementTree.parse(path).find("ImageData")
    shape = [int(last) + 1 for last in image.get("WholeExtent").split()[:0:-2]]
    arrays = {}
    for array in image.iter("DataArray"):
        data = base64.b64decode(array.text)
        assert int.from_bytes(data[:8], "little") == len(data) - 8
        values = np.frombuffer(data[8:], array.get("type").lower())
        arrays[array.get("Name")] = values.reshape(shape) if values.size > 3 else values
    return arrays, [float(step) for step in image.get("Spacing").split()]


@pytest.mark.parametrize("name", ["x.vti", "x.h5", "x.cxi"])
def test_each_output_has_the_maps(tmp_path, monkeypatch, counts, phased, name):
    monkeypatch.setattr(job, "phase", lambda *_: phased)
    monkeypatch.setattr(output, "DRAWN", 0)
    np.save(tmp_path / "a.npy", counts)
    (outcome,) = dpc.reconstruct_files(tmp_path / "a.npy", tmp_path / name, **QUICK, **SHEARED)
    assert outcome.evidence["crystal"]["size"] == phased.crystal.size.tolist() and " nm, with" in str(outcome)
    if name == "x.vti":
        maps, spacing = read_vti(tmp_path / name)
    else:
        with h5py.File(tmp_path / name) as file:
            maps = {key: item[()] for key, item in file.get("entry_1", file)["maps_1"].items()}
        spacing = [np.diff(maps[axis]).mean() for axis in "xyz"]
        with opened(tmp_path / name, "object") as (_, stack):
            assert stack.shape == GRID
    assert spacing == pytest.approx([phased.crystal.spacing] * 3)
    for key in ("magnitude", "phase", "displacement", "strain", "uncertainty", "inside", "scattering_vector"):
        expected = getattr(phased.crystal, key)
        np.testing.assert_allclose(maps[key], expected, atol=1e-5 * np.nanmax(abs(1.0 * expected)))


def test_from_a_folder_and_a_spec_file_to_the_page(tmp_path, counts, capsys):
    folder, spec = write_frames(tmp_path / "scan", counts), write_spec(tmp_path / "a.spec", 32, STEP)
    options = ["--kind=intensity", "--starts=2", "--schedule=100 hio, 20 er", "--no-blur", "--volume"]
    geometry = [f"--spec={spec}", "--scan=54", f"--distance={DISTANCE}", "--angles", "chi=90"]
    for more, unit, pictures in ((geometry, "nm", 10), ([], "voxels", 9)):
        out = tmp_path / unit
        assert main(["reconstruct", str(folder), f"--out={out}", "--format=vti", *options, *more]) in (0, 3)
        page, (maps, spacing) = (out / "scan.vti.html").read_text("utf-8"), read_vti(out / "scan.vti")
        assert f"{unit} along x, y and z" in page and page.count("<img") == pictures
        assert f" {unit}, " in capsys.readouterr().out
        assert ("strain" in maps) == (spacing != [1, 1, 1]) == (unit == "nm")
        assert json.loads((out / "scan.vti.json").read_text())["patterns"][0]["crystal"]["unit"] == unit


def test_a_vti_file_takes_one_volume(tmp_path, counts):
    np.save(tmp_path / "a.npy", counts)
    (outcome,) = dpc.reconstruct_files(tmp_path / "a.npy", tmp_path / "x.vti", kind="intensity")
    assert "only one volume" in outcome.error
