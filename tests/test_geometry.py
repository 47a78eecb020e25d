"""The geometry of a scan against xrayutilities', from options and from each kind of file."""

import h5py
import numpy as np
import pytest
from diffraction import intensities, prepared, specimen
from rocking import ANGLES, OPTIONS, STEP, scattering_vectors, write_spec

from deepphasecut import InputError
from deepphasecut.detector.geometry import geometry_of
from deepphasecut.detector.settings import Settings
from deepphasecut.formats.beamline import Beamline

PEAK = intensities(specimen(7, axes=3), (20, 18, 18))
SMALL_STEP = 1e-3


def check(sampling, q, grid=PEAK.shape, bins=(1, 1, 1)):
    """A voxel's edges are dual to the grid's edges in q."""
    middle = tuple(side // 2 for side in q.shape[:3])
    steps = np.array([np.gradient(q, axis=axis)[middle] for axis in range(3)])
    np.testing.assert_allclose(sampling.scattering_vector, q[middle], atol=1e-4)
    edges = steps * np.multiply(grid, bins)[:, None]
    np.testing.assert_allclose(edges @ sampling.voxel.T, 2 * np.pi * np.eye(3), atol=2e-3)


def sampling_of(source=PEAK, **options):
    return prepared(source, kind="intensity", volume=True, **options).sampling


@pytest.mark.parametrize(
    ("name", "motors", "sample", "detector"),
    [
        ("34idc", "theta chi phi delta gamma", ("y+", "z-", "y+"), ("y+", "x-")),
        ("id01", "mu eta phi nu del", ("y-", "x-", "y-"), ("y-", "x-")),
        ("P10", "mu om chi phi gam del", ("y+", "x-", "z+", "y-"), ("y+", "x-")),
        ("psic", "mu eta chi phi nu del", ("y+", "x-", "z+", "x-"), ("y+", "x-")),
        ("fourc", "th chi phi tth", ("x-", "z+", "x-"), ("x-",)),
        ("a:x+, b:z+, c:y- / d:x+ e:y- f:z+", "a b c d e f", ("x+", "z+", "y-"), ("x+", "y-", "z+")),
    ],
)
def test_every_circle_of_a_diffractometer(rng, name, motors, sample, detector):
    motors = motors.split()
    # A four-circle's chi turns about a line in the scattering plane, which gives no volume.
    for rocked in (0, 2) if name == "fourc" else range(len(sample)):
        angles, step = rng.uniform(10, 40, len(motors)), SMALL_STEP * (-1) ** rocked
        axes, beam = [("y-", "x+"), ("x-", "y-"), ("y+", "x-")][rocked % 3], (300, -200)
        q = scattering_vectors(
            (3, 3, 3), sample, detector, angles, rocked, step, (5e-5, 8e-5), axes, 0.7, beam
        )
        settings = Settings(
            diffractometer=name,
            angles=dict(zip(motors, angles, strict=True)),
            rocking=motors[rocked],
            step=step,
            energy=9,
            distance=0.7,
            pixel_size=(5e-5, 8e-5),
            detector_axes=axes,
            direct_beam=beam,
        )
        geometry, _ = geometry_of(Beamline(), settings, 3)
        check(geometry.sampling((1, 1), (3, 1, 2), (30, 40, 50)), q, (30, 40, 50), (3, 1, 2))


def test_bins_and_the_crop_scale_the_voxel():
    values = intensities(specimen(7, axes=3), (60, 20, 40))
    found = sampling_of(values, bin=(3, 1, 2), crop=(48, 20, 36), **OPTIONS)
    check(found, scattering_vectors((3, 3, 3)), (16, 20, 18), (3, 1, 2))


SAVED = {
    "as written": lambda text: text.encode(),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Latin-1": lambda text: text.encode("latin-1"),
    "no mnemonics": lambda text: text.replace("#o", "#C ").encode(),
    "spectra": lambda text: text.replace(" 1070\n", " 1070 \n@A 1 2\\\n 3 4\n#C a remark\n").encode(),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_spec_file(tmp_path, saved):
    path = write_spec(tmp_path / "a.spec", len(PEAK), -STEP)
    path.write_bytes(SAVED[saved](path.read_text("utf-8")))
    check(sampling_of(spec=path, scan=54), scattering_vectors((3, 3, 3), step=-STEP))


def test_options_come_before_the_spec_file_whose_motors_carry_the_rocking_circle(tmp_path):
    found = sampling_of(
        spec=write_spec(tmp_path / "a.spec", len(PEAK)), scan=55, distance=2, angles={"chi": 70}
    )
    angles = (ANGLES["th"], 70, 0, 40, ANGLES["gam"])
    check(found, scattering_vectors((3, 3, 3), angles=angles, rocked=2, distance=2))


def test_a_scan_number_that_was_used_twice(tmp_path):
    first = write_spec(tmp_path / "a.spec", len(PEAK)).read_text("utf-8")
    later = write_spec(tmp_path / "a.spec", len(PEAK), 0.01).read_text("utf-8").replace("Delta", "Two Theta")
    (tmp_path / "a.spec").write_text(first + later.replace("#o0 del", "#o0 tth"), "utf-8")
    with pytest.raises(InputError, match=r"2 scans numbered 54. Give --scan 54\.1"):
        sampling_of(spec=tmp_path / "a.spec", scan=54)
    check(sampling_of(spec=tmp_path / "a.spec", scan="54.1"), scattering_vectors((3, 3, 3)))
    with pytest.raises(InputError, match="lacks the angle of del"):
        sampling_of(spec=tmp_path / "a.spec", scan="54.2")


@pytest.mark.parametrize(
    ("scan", "points", "change", "cause"),
    [
        (56, 20, ("", ""), "has no scan 56. Its scans run from 53 to 55"),
        (54, 21, ("", ""), "has 21 points, but there are 20 frames"),
        (53, 20, ("", ""), "lacks the rocking axis .*; the rocking step"),
        (54, 20, ("0.2500000 3", "0.2900000 3"), "uneven: frame 11"),
        (54, 20, ("0.2500000 3 1070", "0.25"), "line 56 has 1 values, for 3"),
        (54, 20, ("0.2500000", "0,25"), "line 56: .*0,25"),
        (54, 20, ("#L Theta", "#L Gamma"), "the scan moves gam"),
        (54, 20, ("500 9", "500 9000"), "--energy is in keV"),
        (
            54,
            20,
            ("34idcTIM2", "Eiger"),
            "--energy.*--distance.*--pixel-size.*--detector-axes.*--diffractometer",
        ),
        (54, 20, ("#S", "S"), "not a SPEC file"),
    ],
)
def test_a_spec_scan_that_does_not_fit(tmp_path, scan, points, change, cause):
    path = write_spec(tmp_path / "a.spec", points)
    path.write_text(path.read_text("utf-8").replace(*change), "utf-8")
    with pytest.raises(InputError, match=cause):
        sampling_of(spec=path, scan=scan)


@pytest.mark.parametrize("name", OPTIONS)
def test_each_missing_part_is_named(name):
    with pytest.raises(InputError, match=f"incomplete.*--{name.replace('_', '-')}"):
        sampling_of(**OPTIONS | {name: None})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"energy": 9000}, "--energy is in keV"),
        ({"pixel_size": 55}, "--pixel-size is in metres"),
        ({"distance": 500}, "--distance is in metres"),
        ({"step": 0}, "--step is 0"),
        ({"detector_axes": ("y-", "y+")}, "--detector-axes takes"),
        ({"diffractometer": "kappa"}, "--diffractometer takes"),
        ({"angles": {"del": 30, "gam": 10, "nu": 1}}, "circle in --angles 'nu'"),
        ({"rocking": "eta"}, "--rocking 'eta'"),
        ({"rocking": "phi"}, "lacks the angle of th and chi"),
        ({"angles": {"del": 0, "gam": 30}}, "doesn't move the peak through"),
        ({"scan": 54}, "--spec and --scan together"),
    ],
)
def test_a_geometry_that_cannot_be(options, cause):
    with pytest.raises(InputError, match=cause):
        sampling_of(**OPTIONS | options)


def field(group, name, value, units, **attributes):
    group[name] = value
    group[name].attrs.update(units=units, **attributes)


def nexus(path):
    file = h5py.File(path, "w")
    file["entry/instrument/detector/data"] = PEAK
    file["entry/instrument/detector"].attrs["NX_class"] = "NXdetector"
    field(file, "entry/instrument/beam/incident_energy", 9000, "eV")
    return file


def test_nexus_chains_need_no_option(tmp_path):
    def link(name, value, units, vector, depends_on, **more):
        kind = "translation" if units in ("mm", "um") else "rotation"
        field(
            entry, name, value, units, vector=vector, transformation_type=kind, depends_on=depends_on, **more
        )

    with nexus(tmp_path / "a.nxs") as file:
        entry = file["entry"]
        link("sample/stage/theta", np.radians(20), "rad", (0, 1, 0), ".")
        link("sample/stage/chi", 70, "deg", (0, 0, -1), "theta")
        link("sample/stage/phi", STEP * np.arange(len(PEAK)), "degrees", (0, 1, 0), "/entry/sample/stage/chi")
        entry["sample/depends_on"], entry["sample"].attrs["NX_class"] = "stage/phi", "NXsample"
        link("instrument/delta", ANGLES["del"], "deg", (0, 1, 0), ".")
        link("instrument/gamma", ANGLES["gam"], "deg", (-1, 0, 0), "delta")
        link("instrument/arm", 500, "mm", (0, 0, 1), "gamma")
        module, corner = "instrument/detector/module", {"offset": (-55 * 40.5, 55 * 100.5, 0)}
        link(f"{module}/module_offset", 0, "mm", (1, 0, 0), "../../arm", offset_units="um", **corner)
        link(f"{module}/slow_pixel_direction", 55, "um", (0, -1, 0), "module_offset")
        link(f"{module}/fast_pixel_direction", 55, "um", (1, 0, 0), "module_offset")
        entry[module].attrs["NX_class"] = "NXdetector_module"
    angles = (20, 70, 0, ANGLES["del"], ANGLES["gam"])
    check(
        sampling_of(tmp_path / "a.nxs"),
        scattering_vectors(PEAK.shape, angles=angles, rocked=2, beam=(100, 40)),
    )


def test_nexus_positioners_and_what_the_file_lacks(tmp_path):
    with nexus(tmp_path / "a.nxs") as file:
        for name, value in {"distance": 500, "x_pixel_size": 0.055, "y_pixel_size": 0.055}.items():
            field(file["entry/instrument/detector"], name, value, "mm")
        for name, value in {"mu": 3, "eta": 15 + STEP * np.arange(len(PEAK)), "nu": 10, "delta": 30}.items():
            file[f"entry/instrument/positioners/{name}"] = value
    found = prepared(tmp_path / "a.nxs", volume=True)
    assert found.sampling is None and found.metres is None
    assert "in voxels" in found.steps["geometry"] and "--detector-axes" in found.steps["geometry"]
    q = scattering_vectors(
        (3, 3, 3), ("y-", "x-", "y-"), ("y-", "x-"), (3, 15, 0, 10, 30), 1, axes=("y-", "x-")
    )
    check(sampling_of(tmp_path / "a.nxs", diffractometer="id01", detector_axes=("y-", "x-")), q)


def test_cxi_places_the_detector_by_its_vectors(tmp_path):
    arm, left = 0.5 * np.array([0.6, 0, 0.8]), 55e-6 * np.array([0.8, 0, -0.6])
    down = np.array([0, -55e-6, 0])
    with h5py.File(tmp_path / "a.cxi", "w") as file:
        file["entry_1/instrument_1/source_1/energy"] = 9000 * 1.602176634e-19
        detector = file.create_group("entry_1/instrument_1/detector_1")
        detector["data"], detector["basis_vectors"] = PEAK, [down, left]
        detector["corner_position"] = arm - 9.5 * (down + left)
    q = scattering_vectors((3, 3, 3), angles=(0, 0, 0, np.degrees(np.arcsin(0.6)), 0))
    check(sampling_of(tmp_path / "a.cxi", rocking="y+", step=STEP), q)
