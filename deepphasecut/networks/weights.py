"""Trained generators in a safetensors file, which holds numbers and text and can't run code."""

import copy
import json
import os
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from safetensors.torch import save as serialize
from torch import Tensor, nn

from deepphasecut.networks import MODELS, Generators
from deepphasecut.networks.denoiser import Own
from deepphasecut.physics.problem import CONSTRAINTS
from deepphasecut.runtime import models
from deepphasecut.runtime.errors import InputError, check_choice
from deepphasecut.runtime.files import replacing
from deepphasecut.runtime.models import FILE_NAME as FILE_NAME
from deepphasecut.runtime.models import SHIPPED as SHIPPED

FORMAT = 2
"""Format 1 has neither `options` nor `upright`, and means their defaults."""
SUFFIX = ".safetensors"


def described(model: Generators) -> dict[str, Any]:
    return {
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


def save(model: nn.Module, path: str | os.PathLike[str]) -> None:
    """Write a model, or that of a `DeepPhaseCut` module, to a .safetensors file for `load`."""
    generators, file = getattr(model, "generators", model), Path(path).expanduser()
    if not isinstance(generators, Generators):
        raise InputError(
            f"save takes a model from load, or a DeepPhaseCut module, not {type(model).__name__}."
        )
    if file.suffix != SUFFIX:
        raise InputError(f"Weights go to a file whose name ends in {SUFFIX}, not to {file}.")
    tensors = {name: tensor.contiguous() for name, tensor in generators.state_dict().items()}
    with replacing(file) as partial:
        partial.write_bytes(serialize(tensors, {models.KEY: json.dumps(described(generators))}))


def load(path: str | os.PathLike[str], denoiser: nn.Module | None = None) -> Generators:
    """Return the model of a run folder, a weights file, a checkpoint or a shipped name, for `reconstruct`.

    A model that was trained with a network of your own needs one like it as `denoiser`, which is copied.
    """
    model = _read(models.located(path), denoiser)
    model.shipped_as = str(path) if models.is_shipped(str(path)) else ""
    return model


def load_shipped(name: str) -> Generators:
    model = _read(models.shipped_file(name))
    model.shipped_as = name
    return model


def initialize(model: Generators, path: str) -> None:
    """Give a model the weights of an earlier one, to be trained further."""
    earlier = load(path, next((one.network for one in model.modules() if isinstance(one, Own)), None))
    if len(earlier.shape) != len(model.shape):
        raise InputError(
            f"INIT={path} is for {len(earlier.shape)}-D objects, and these are {len(model.shape)}-D."
        )
    if earlier.constraint != model.constraint:
        raise InputError(
            f"INIT={path} is for {earlier.constraint} objects, and these are {model.constraint}. The "
            "shipped photos and particles are for nonnegative ones, and mri and crystals for complex ones."
        )
    there, here = (
        {"model": one.name, "width": one.width, "generators": one.parts} | one.options
        for one in (earlier, model)
    )
    if differences := [
        f"{name} {there.get(name)} there, {here[name]} here" for name in here if there.get(name) != here[name]
    ]:
        raise InputError(
            f"INIT={path} has other networks: {'; '.join(differences)}. Leave those settings out."
        )
    model.load_state_dict(earlier.state_dict())
    model.simulated |= earlier.simulated


def _read(file: Path, denoiser: nn.Module | None = None) -> Generators:
    description = models.description(file)
    try:
        if description["format"] > FORMAT:
            raise ValueError(f"its format {description['format']} needs a newer DeepPhaseCut")
        tensors, options = _tensors(file), dict(description.get("options", {}))
        check_choice("model", description["model"], MODELS)
        check_choice("constraint", description["constraint"], CONSTRAINTS)
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise ValueError("some of its weights are not finite")
        check_choice("number of axes", str(len(description["shape"])), ("2", "3"))
        if options.pop("own_denoiser", False):
            if denoiser is None:
                raise ValueError(
                    "it was trained with a network of your own. Give load one like it, as denoiser="
                )
            options["denoiser"] = copy.deepcopy(denoiser)
        elif denoiser is not None:
            raise ValueError("it has the built-in denoiser, and no weights for yours")
        # Nothing is allocated until the stored tensors have been found to match the description.
        with torch.device("meta"):
            model = MODELS[description["model"]](
                description["constraint"],
                tuple(description["shape"]),
                description["width"],
                description["parts"],
                **options,
            )
        model.load_state_dict(tensors, assign=True)
        model.simulated, model.upright = description["simulated"], description.get("upright", True)
    except KeyError as error:
        raise InputError(f"{file} is not a DeepPhaseCut weights file: it lacks the entry {error}.") from error
    except (SafetensorError, ValueError, TypeError, RuntimeError) as error:
        raise models.unreadable(file, error) from error
    return model.channels_last().eval().requires_grad_(False)


def _tensors(file: Path) -> dict[str, Tensor]:
    if file.suffix != models.CHECKPOINT:
        return load_file(file)
    stored, prefix = models.checkpoint(file)["state_dict"], "generators."
    return {name.removeprefix(prefix): one for name, one in stored.items() if name.startswith(prefix)}
