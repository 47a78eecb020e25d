"""Simulated rocking scans. xrayutilities gives each pixel's q, and a sum over the crystal its counts."""

import warnings

import numpy as np
import tifffile

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import xrayutilities as xu

ANGLES = {"th": 0.22, "chi": 90.0, "phi": -5.0, "del": 32.174, "gam": 12.6346}
STEP = 0.03
OPTIONS = {
    "diffractometer": "34idc",
    "angles": {"del": ANGLES["del"], "gam": ANGLES["gam"]},
    "rocking": "th",
    "step": STEP,
    "energy": 9,
    "distance": 0.5,
    "pixel_size": 55e-6,
    "detector_axes": ("y-", "x+"),
}
"""What `write_spec` states."""


def scattering_vectors(
    shape,
    sample=("y+", "z-", "y+"),
    detector=("y+", "x-"),
    angles=None,
    rocked=0,
    step=STEP,
    pixels=(55e-6, 55e-6),
    axes=("y-", "x+"),
    distance=0.5,
    beam=None,
):
    """Return each voxel's q in 1/nm, in the frame that is the laboratory's at the middle frame."""
    conversion = xu.experiment.QConversion(sample, detector, (0, 0, 1), en=9000)
    angles = list(ANGLES.values() if angles is None else angles)
    beam = beam or (shape[1] // 2, shape[2] // 2)
    conversion.init_area(*axes, *beam, *shape[1:], distance=distance, pwidth1=pixels[0], pwidth2=pixels[1])
    swept = list(angles)
    swept[rocked] = angles[rocked] + step * (np.arange(shape[0]) - shape[0] // 2)
    to_laboratory = [conversion.transformSample2Lab(axis, *angles[: len(sample)]) for axis in np.eye(3)]
    return 10 * np.stack(conversion.area(*swept), -1) @ np.array(to_laboratory)


def scattered(q, places, displacements):
    """Return the amplitude of unit cells at `places` + `displacements`. The middle voxel is their peak."""
    peak = q[tuple(side // 2 for side in q.shape[:3])]
    offsets, factors = (q - peak).astype("f4"), np.exp(-1j * displacements @ peak).astype("c8")
    turns = (frame @ (places + displacements).T.astype("f4") for frame in offsets)
    return np.array([np.cos(turn) @ factors - 1j * (np.sin(turn) @ factors) for turn in turns])


def write_frames(folder, volume, name="scan_S0054_{}.tif"):
    folder.mkdir(exist_ok=True)
    for number, frame in enumerate(volume):
        tifffile.imwrite(folder / name.format(number), frame)
    return folder


def write_spec(path, points, step=STEP, region="0 18 0 18"):
    """Scan 54 is in the layout of 34-ID-C, between two others."""
    header = [
        "#F scan.spec",
        "#C sixc  User = müller",
        "#O0 Delta  Theta  Chi  Phi  Mu  Gamma",
        "#O1 Lab X  camdist  Energy",
        "#o0 del th chi phi mu gam",
        "#o1 labx cam en",
    ]

    def scan(number, motor, positions, delta):
        return [
            "",
            f"#S {number}  ascan  {motor} {positions[0]:.4f} {positions[-1]:.4f}  {len(positions) - 1} 1",
            f"#P0 {delta} {ANGLES['th']} 90 -5 0 {ANGLES['gam']}",
            "#P1 0.4 500 9",
            "#UIMDET 34idcTIM2:",
            "#UIMR1  300 120 15 60 1",
            f"#UIMR5  {region} 1",
            "#N 3",
            f"#L {motor}  pm detector  Monitor",
            *(f"{position:.7f} 3 1070" for position in positions),
        ]

    theta = ANGLES["th"] + step * (np.arange(points) - points // 2)
    scans = [
        (53, "Lab X", np.arange(points), 20),
        (54, "Theta", theta, ANGLES["del"]),
        (55, "Phi", theta, 40),
    ]
    path.write_text("\n".join([*header, *(line for one in scans for line in scan(*one)), ""]), "utf-8")
    return path
