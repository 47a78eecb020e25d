"""Where a model's weights lie, and what they say of it. Only a checkpoint makes this load torch."""

import json
import os
import pickle
import zipfile
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from deepphasecut.runtime.errors import InputError, suggestion

FILE_NAME = "model.safetensors"
SHIPPED = {
    "photos": "photos",
    "mri": "mri",
    "particles": "particles",
    "beads": "particles",
    "crystals": "crystals",
}
"""Each name's file."""
KEY = "deepphasecut"
"""Of the description. It is a single one, since safetensors writes several in a random order."""
CHECKPOINT = ".ckpt"


def located(name: str | os.PathLike[str]) -> Path:
    """Return the file of a run folder or a name in `SHIPPED`, or the file that is named."""
    file = Path(name).expanduser()
    file = file / FILE_NAME if file.is_dir() else file
    if file.is_file():
        return file
    if name in SHIPPED:
        return shipped_file(str(name))
    raise InputError(
        f"There is no model at {file}.{suggestion(str(name), SHIPPED)} Give a run folder of `make train`, "
        f"its {FILE_NAME}, or one of {', '.join(SHIPPED)}."
    )


def shipped_file(name: str) -> Path:
    return Path(__file__).parents[1] / "shipped" / f"{SHIPPED[name]}.safetensors"


def is_shipped(name: str) -> bool:
    return name in SHIPPED and located(name) == shipped_file(name)


def description(file: Path) -> dict[str, Any]:
    try:
        if file.suffix != CHECKPOINT:
            with safe_open(file, "numpy") as stored:
                return json.loads((stored.metadata() or {})[KEY])
        # A checkpoint of format 1 or 2 has none, but its run's weights have.
        return checkpoint(file).get(KEY) or description(located(file.resolve().parents[1]))
    except KeyError as error:
        raise InputError(f"{file} is not a DeepPhaseCut weights file: it lacks the entry {error}.") from error
    except (SafetensorError, json.JSONDecodeError) as error:
        raise unreadable(file, error) from error


def checkpoint(file: Path) -> dict[str, Any]:
    """Read a checkpoint's numbers and text. One that holds anything else is refused, and nothing is run."""
    import torch

    try:
        # torch.load checks no checksum, so it would take damaged numbers as they are.
        with zipfile.ZipFile(file) as archive:
            if archive.testzip():
                raise zipfile.BadZipFile("it is damaged")
        stored = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise unreadable(file, "it holds more than numbers and text, and could run code") from error
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        raise unreadable(file, error) from error
    if not (isinstance(stored, dict) and "state_dict" in stored):
        raise unreadable(file, "it is not one of Lightning's checkpoints")
    return stored


def unreadable(file: Path, cause: object) -> InputError:
    return InputError(
        f"{file} can't be read as DeepPhaseCut weights: {str(cause).splitlines()[0].rstrip('.:')}."
    )
