"""One scan of a SPEC file: its motors' positions, and what is known of the beamline that wrote it."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import charset_normalizer
import numpy as np

from deepphasecut.formats import naming
from deepphasecut.formats.beamline import Beamline
from deepphasecut.runtime.errors import InputError

MOST_BYTES = 2**28
Lines = list[tuple[int, str]]
"""Each with its number."""
_NAMES = re.compile(r"\s{2,}|\t")
"""A name may have single spaces within it."""
_TIMEPIX_AT_34IDC = Beamline(pixel_size=(55e-6, 55e-6), diffractometer="34idc", detector_axes=("y-", "x+"))


def read_scan(path: Path, scan: str) -> Beamline:
    """`scan` is a number. Where the file has it more than once, `54.2` is the second."""
    with naming(path):
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise ValueError(f"it is past the limit of {MOST_BYTES:,} bytes")
        header, lines = _find(path, str(charset_normalizer.from_bytes(data).best() or ""), scan)
        return _beamline(header, lines)


def _find(path: Path, text: str, scan: str) -> tuple[dict[str, str], Lines]:
    """Return the lines that last named the motors before the scan, and the scan's own."""
    wanted, _, repeat = scan.partition(".")
    names: dict[str, str] = {}
    found: list[tuple[dict[str, str], Lines]] = []
    numbers: list[int] = []
    inside = False
    for place, line in enumerate(map(str.strip, text.splitlines()), start=1):
        if start := re.match(r"#S\s+(\d+)", line):
            numbers.append(int(start[1]))
            if inside := numbers[-1] == int(wanted):
                found.append((names, []))
        elif named := re.match(r"#([Oo]\d+)\s+(.*)", line):
            names, inside = ({} if named[1] == "O0" else names) | {named[1]: named[2]}, False
        elif inside and line:
            found[-1][1].append((place, line))
    if not numbers:
        raise InputError(f"{path} is not a SPEC file: no line starts a scan with #S.")
    if len(found) < int(repeat or 1):
        raise InputError(f"{path} has no scan {scan}. Its scans run from {min(numbers)} to {max(numbers)}.")
    if len(found) > 1 and not repeat:
        raise InputError(
            f"{path} has {len(found)} scans numbered {scan}. Give --scan {scan}.1 for the first, and so on."
        )
    return found[int(repeat or 1) - 1]


def _beamline(header: dict[str, str], lines: Lines) -> Beamline:
    keys: dict[str, str] = {}
    motors: dict[str, np.ndarray] = {}
    mnemonics: dict[str, str] = {}
    rows, in_spectrum = [], False
    for place, line in lines:
        if in_spectrum or line.startswith("@"):  # A multichannel analyser's counts go on after a backslash.
            in_spectrum = line.endswith("\\")
        elif not line.startswith("#"):
            rows.append(_numbers(place, line, len(_NAMES.split(keys.get("L", "")))))
        elif control := re.match(r"#(\w+)\s+(.*)", line):
            key, text = control.groups()
            keys[key] = text
            if re.fullmatch(r"P\d+", key) and f"O{key[1:]}" in header:
                names = _NAMES.split(header[f"O{key[1:]}"])
                motors |= dict(zip(names, _numbers(place, text, len(names))[:, None], strict=True))
                mnemonics |= dict(zip(names, header.get(f"o{key[1:]}", "").split(), strict=False))
    if not rows:
        raise ValueError("that scan has no points")
    motors |= dict(zip(_NAMES.split(keys["L"]), np.transpose(rows), strict=True))
    motors |= {short: motors[name] for name, short in mnemonics.items()}
    beamline = Beamline(motors=motors, regions=_regions(keys))
    return _at_34idc(beamline) if keys.get("UIMDET", "").startswith("34idcTIM") else beamline


def _numbers(place: int, text: str, count: int) -> np.ndarray:
    words = text.split()
    if len(words) != count:
        raise ValueError(f"line {place} has {len(words)} values, for {count} names")
    try:
        return np.array(["nan" if word == "None" else word for word in words], float)
    except ValueError as error:
        raise ValueError(f"line {place}: {error}") from error


def _regions(keys: dict[str, str]) -> dict[tuple[int, ...], tuple[int, ...]]:
    """areaDetector's macros list each region as its first column, width, first row and height."""
    corners = defaultdict(set)
    for key, text in keys.items():
        if re.fullmatch(r"UIMR\d+", key) and (region := re.match(r"(\d+)\s+(\d+)\s+(\d+)\s+(\d+)", text)):
            column, width, row, height = map(int, region.groups())
            corners[height, width].add((row, column))
    return {shape: found.pop() for shape, found in corners.items() if len(found) == 1}


def _at_34idc(beamline: Beamline) -> Beamline:
    """SPEC gives no units. At this beamline of the APS, `Energy` is in keV and `camdist` in millimetres."""
    energy, distance = (beamline.motors.get(name) for name in ("Energy", "camdist"))
    return replace(
        beamline.updated(_TIMEPIX_AT_34IDC),
        energy=None if energy is None else float(energy.mean()),
        distance=None if distance is None else float(distance.mean()) / 1000,
    )
