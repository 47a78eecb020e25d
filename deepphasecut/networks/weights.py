"""Trained generators in a safetensors file, which holds numbers and text and can't run code."""

import json
import os
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as serialize

from deepphasecut.networks import MODELS, Generators
from deepphasecut.physics.problem import CONSTRAINTS
from deepphasecut.runtime.errors import InputError, check_choice, suggestion
from deepphasecut.runtime.files import replacing

FORMAT = 2
"""Format 1 has neither `options` nor `upright`, and means their defaults."""
FILE_NAME = "model.safetensors"
SHIPPED = {
    "photos": "photos",
    "mri": "mri",
    "particles": "particles",
    "beads": "particles",
    "crystals": "crystals",
}
"""Each name's file."""
_KEY = "deepphasecut"  # a single key, since safetensors writes several in a random order


def save(model: Generators, path: Path) -> None:
    description = {
        "format": FORMAT,
        "model": model.name,
        "constraint": model.constraint,
        "shape": model.shape,
        "width": model.width,
        "parts": model.parts,
        "options": model.options,
        "simulated": model.simulated,
        "upright": model.upright,
    }
    tensors = {name: tensor.contiguous() for name, tensor in model.state_dict().items()}
    with replacing(path) as partial:
        partial.write_bytes(serialize(tensors, {_KEY: json.dumps(description)}))


def load(path: str | os.PathLike[str]) -> Generators:
    """Return the model of a run folder, a weights file or a name in `SHIPPED`, ready for `reconstruct`."""
    file = Path(path).expanduser()
    file = file / FILE_NAME if file.is_dir() else file
    if file.is_file():
        return _read(file)
    if path in SHIPPED:
        return load_shipped(str(path))
    raise InputError(
        f"There is no model at {file}.{suggestion(str(path), SHIPPED)} Give a run folder of `make train`, "
        f"its {FILE_NAME}, or one of {', '.join(SHIPPED)}."
    )


def load_shipped(name: str) -> Generators:
    model = _read(Path(__file__).parents[1] / "shipped" / f"{SHIPPED[name]}.safetensors")
    model.shipped_as = name
    return model


def _read(file: Path) -> Generators:
    try:
        with safe_open(file, "pt") as stored:
            description = json.loads((stored.metadata() or {})[_KEY])
            if description["format"] > FORMAT:
                raise ValueError(f"its format {description['format']} needs a newer DeepPhaseCut")
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        check_choice("model", description["model"], MODELS)
        check_choice("constraint", description["constraint"], CONSTRAINTS)
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise ValueError("some of its weights are not finite")
        check_choice("number of axes", str(len(description["shape"])), ("2", "3"))
        # Nothing is allocated until the stored tensors have been found to match the description.
        with torch.device("meta"):
            model = MODELS[description["model"]](
                description["constraint"],
                tuple(description["shape"]),
                description["width"],
                description["parts"],
                **description.get("options", {}),
            )
        model.load_state_dict(tensors, assign=True)
        model.simulated, model.upright = description["simulated"], description.get("upright", True)
    except KeyError as error:
        raise InputError(f"{file} is not a DeepPhaseCut weights file: it lacks the entry {error}.") from error
    except (SafetensorError, ValueError, TypeError, RuntimeError) as error:
        cause = str(error).splitlines()[0].rstrip(".:")
        raise InputError(f"{file} can't be read as DeepPhaseCut weights: {cause}.") from error
    return model.channels_last().eval().requires_grad_(False)
