"""Every setting of a training run. The recipes in `experiments/` override these, and users override both."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import Field, asdict, dataclass, field, fields, replace
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, Self

import yaml

from deepphasecut import experiments
from deepphasecut.runtime import models
from deepphasecut.runtime.errors import InputError, check_choice
from deepphasecut.runtime.layouts import LAYOUTS, data_root, simulation_mark

RECIPES = Path(experiments.__file__).parent
DATA_SETS = tuple(LAYOUTS)
MODELS = ("unrolled", "paper")
_SOLVERS = "er hio hio-raar raar phasecut phaselift prdeep on-red alternating-ml wirtinger-flow phasemax"
BASELINES = tuple(solver + kind for solver in _SOLVERS.split() for kind in ("", "-coded"))
SIDES = (32, 1024)
"""The least and the most pixels along a side of a training image. A volume may have half the least."""
MOST_VOXELS = 128**3
_OPTIONS = ("search_width", "gated", "equivariant")


def _default(setting: Field[Any]) -> Any:
    return setting.default_factory() if callable(setting.default_factory) else setting.default


@dataclass
class _Settings:
    """Knows which of its fields the caller gave, since a recipe sets only the others."""

    def __new__(cls, *values: Any, **named: Any) -> Self:
        settings = super().__new__(cls)
        vars(settings)["_given"] = {*named, *(one.name for one in fields(cls)[: len(values)])}
        return settings

    def left_open(self) -> set[str]:
        """Return the names of the fields that were neither given nor changed since."""
        unchanged = {one.name for one in fields(self) if getattr(self, one.name) == _default(one)}
        return unchanged - vars(self)["_given"]


@dataclass
class BatchConfig(_Settings):
    """What a training batch holds.

    Attributes:
        size: Pictures in a batch, and as many measurements of other images, over all devices.
        denoised: Pictures for the denoising loss, for each picture of the batch.
        alpha: The range of the measurements' shot noise.
    """

    size: int = 4
    denoised: int = 0
    alpha: tuple[float, float] = (0.0, 0.0)


@dataclass
class NetworkConfig(_Settings):
    """The sizes of the networks.

    Attributes:
        width: Channels in the first layer of G and of H.
        search_width: Channels of the unrolled model's shallow denoiser. With 0 its U-Net searches too.
        gated: Whether its denoisers can switch a pixel off, as an empty field needs.
        equivariant: Whether they take the local phase off a complex image, and so needn't learn it.
        discriminator_width: Channels in the first layer of each PatchGAN.
        generators: G or H alone, for the paper's ablations.
    """

    width: int = 64
    discriminator_width: int = 64
    generators: Literal["GH", "G", "H"] = "GH"
    search_width: int = 0
    gated: bool = False
    equivariant: bool = False


@dataclass
class LossConfig(_Settings):
    """The weights in equation 34.

    Attributes:
        kappa: Of the cycle loss.
        rho: Of the PhaseCut loss.
        adversarial: Of the adversarial loss, which the paper holds at 1.
        denoising: Of the unrolled model's denoising loss.
        robust: Take the logarithm of each image's errors, and align an image before its cycle loss.
    """

    kappa: float = 20.0
    rho: float = 20.0
    adversarial: float = 1.0
    denoising: float = 0.0
    robust: bool = False


@dataclass
class OptimizerConfig(_Settings):
    """Adam, for the generators and for the discriminators.

    Attributes:
        lr: The highest learning rate.
        betas: Adam's β₁ and β₂.
        warmup: Batches over which the rate rises.
        decay: The last share of the run, over which the rate falls linearly.
        final: Where it ends, as a share of the highest rate.
        clip: The largest gradient norm, or null for no limit.
        orthogonal: Whether the generators' steps are made orthogonal, as in Muon.
    """

    lr: float = 2e-4
    betas: tuple[float, float] = (0.5, 0.999)
    warmup: int = 0
    decay: float = 0.5
    final: float = 0.0
    clip: float | None = None
    orthogonal: bool = False


@dataclass
class InstrumentConfig(_Settings):
    """The lab's detector. The settings from `kind` on say how to read `measurements`, as in `reconstruct`.

    Attributes:
        photons: Those of a pattern, or a range such as [1e5,1e6]. They take the place of every α.
        mask: A file of the pixels that aren't measured, with zero frequency in the middle.
        oversampling: The size of a pattern over that of its object.
        blur: The share of the intensity that is blurred and its width in pixels, such as [0.4,1.2].
        mask_marks: What non-zero means in the mask, bad or good. By default its smaller side is bad.
        origin: Where zero frequency lies in the mask and the patterns, corner or middle.
        kind: intensity or amplitude, for a file that doesn't say. By default amplitude.
        dataset: The patterns' path within an HDF5, NumPy or MATLAB file.
        last_axis: What a stack's last axis is: columns, frames or colour.
        gamma: Of a camera's pictures: srgb, or a number.
        dark: A file of the dark frame.
        flat: A file of the flat field.
        centre: The row and the column of zero frequency.
        crop: The side of the part about the centre that is used.
        bin: The pixels that are summed along each axis.
        background: An even intensity that is not the objects'.
        saturation: The value from which a pixel is saturated.
    """

    photons: float | tuple[float, float] | None = None
    mask: str = ""
    oversampling: float = 2.0
    blur: tuple[float, float] | None = None
    mask_marks: Literal["", "bad", "good"] = ""
    origin: Literal["", "corner", "middle"] = ""
    kind: Literal["", "intensity", "amplitude"] = ""
    dataset: str = ""
    last_axis: str = ""
    gamma: str = ""
    dark: str = ""
    flat: str = ""
    centre: tuple[float, float] | None = None
    crop: int | None = None
    bin: int | None = None
    background: float | None = None
    saturation: float | None = None


READING = tuple(
    one.name for one in fields(InstrumentConfig) if one.name not in ("photons", "oversampling", "blur")
)


@dataclass
class RoundsConfig(_Settings):
    """Learning from patterns alone: reconstruct some, train on those that converge, and repeat.

    Attributes:
        batches: Of a round.
        patterns: The most that a round reconstructs.
    """

    batches: int = 200
    patterns: int = 128


@dataclass
class ValidationConfig(_Settings):
    """The held-out images, and what is compared on them.

    Attributes:
        every_batches: How often the model is scored and pictured.
        images: The most images of the validation split, and of the test split. By default 32, and fewer
            in a run of under 256 batches.
        alpha: The shot noise of their measurements.
        baselines: The classical solvers to chart beside the model.
    """

    every_batches: int = 250
    images: int | None = None
    alpha: float = 0.0
    baselines: list[str] = field(default_factory=lambda: ["hio", "alternating-ml", "alternating-ml-coded"])


@dataclass
class CheckpointConfig(_Settings):
    """When to save, besides after each validation and on a signal.

    Attributes:
        every_batches: Batches between saves.
        every_minutes: The most time between saves.
    """

    every_batches: int = 500
    every_minutes: float = 10.0


@dataclass
class WandbConfig(_Settings):
    """Weights & Biases.

    Attributes:
        mode: By default online if you are logged in, and else offline.
        project: The project that gets the run.
        pictures: Whether W&B gets pictures. By default only of `photos` and of simulations.
        weights: Whether W&B gets the best weights. By default only from `photos` and simulations.
    """

    mode: Literal["auto", "offline", "disabled"] = "auto"
    project: str = "deepphasecut"
    pictures: bool | None = None
    weights: bool | None = None


@dataclass
class Config(_Settings):
    """Train a model, or resume the run that its folder holds.

    Attributes:
        data: The data set: photos, celeba, natural, fastmri, beads, crystals, folder, phantoms or specimens.
        data_dir: Where it lies. By default data/DATA.
        simulated: Train on a simulation of the data set.
        measurements: Recorded patterns, which take the place of the measured side: a file, a folder, or a
            pattern such as run/*.cxi. With `init` and no `data`, the model learns from them alone.
        init: The weights to start from: a shipped name, a run, a weights file or a checkpoint.
        size: Of the images, such as 128 or 96x160, or 16x16x16 for volumes. By default 64, or that of
            `measurements` over the oversampling.
        model: unrolled or paper.
        experiment: A YAML file of settings, an ablation such as no-cycle, or a recipe such as small.
        run: The run folder. By default runs/DATA-MODEL.
        steps: Batches to train for. A larger number extends a finished run.
        epochs: Passes over the training images, in place of `steps`.
        seed: Fixes the first weights and every batch.
        devices: Processes on each node: GPUs if there are any, else on CPUs. By default all GPUs, or 1.
        precision: By default bf16-mixed where the hardware has it, and else 32-true.
    """

    data: str = "photos"
    data_dir: str = ""
    simulated: bool = False
    measurements: str = ""
    size: str = ""
    model: str = "unrolled"
    experiment: str = ""
    run: str = ""
    steps: int = 1000
    epochs: float | None = None
    seed: int = 0
    devices: int | None = None
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"] = "auto"
    batch: BatchConfig = field(default_factory=BatchConfig)
    network: NetworkConfig = field(default_factory=NetworkConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    validation: ValidationConfig = field(default_factory=ValidationConfig)
    checkpoint: CheckpointConfig = field(default_factory=CheckpointConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)
    init: str = ""
    instrument: InstrumentConfig = field(default_factory=InstrumentConfig)
    rounds: RoundsConfig = field(default_factory=RoundsConfig)

    def __post_init__(self) -> None:
        """Fill in the recipe of the model and the data set, wherever the caller gave nothing."""
        left_open = self.left_open()
        if self.experiment and left_open:
            raise InputError(
                "Config reads no experiment. Use deepphasecut.cli.train.parse(['--experiment=...'])."
            )
        if "steps" not in left_open:
            left_open.discard("epochs")
        if self.init and self.measurements and {"data", "data_dir", "simulated"} <= left_open:
            self.data = "patterns"
        earlier = _settings_of(self.init) if self.init and self.network.left_open() else {}
        self.model = earlier["model"] if earlier and "model" in left_open else self.model
        recipe = _recipe("crystals" if self.volumes else self.data, self.model, bool(self.init))
        if earlier:
            recipe["network"] = recipe.get("network", {}) | earlier["network"]
        for name, value in recipe.items():
            if isinstance(value, dict):
                group = getattr(self, name)
                filled = {member: value[member] for member in group.left_open() & value.keys()}
                setattr(self, name, replace(group, **filled))
            elif name in left_open:
                setattr(self, name, value)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """Undo `asdict`."""
        kinds = {one.name: type(_default(one)) for one in fields(cls)}
        return cls(**{k: kinds[k](**v) if isinstance(v, Mapping) else v for k, v in settings.items()})

    @property
    def name(self) -> str:
        start = f"from-{self.init}" if self.init in models.SHIPPED else "tuned" * bool(self.init)
        parts = (self.data, self.model, start, Path(self.experiment).stem, "simulated" * self.simulated)
        return "-".join(filter(None, parts))

    @property
    def volumes(self) -> bool:
        return self.data == "crystals" or len(re.findall(r"\d+", self.size)) == 3

    @property
    def upright(self) -> bool:
        """Whether the pictures keep their orientation. The others are turned as they are drawn."""
        return self.data not in ("photos", "beads", "specimens", "crystals", "patterns")

    @property
    def framed(self) -> bool:
        """Whether a batch goes through G and H. The denoising loss alone doesn't need them."""
        return any((self.loss.kappa, self.loss.rho, self.loss.adversarial)) or not self.loss.denoising

    @property
    def photons(self) -> tuple[float, ...]:
        """None, one number, or the ends of a range."""
        photons = self.instrument.photons
        return () if photons is None else tuple(photons) if isinstance(photons, Sequence) else (photons,)

    @property
    def held_out_images(self) -> int:
        """A trial run shouldn't take longer to score than to train."""
        return self.validation.images or min(32, max(4, self.steps // 8))

    @property
    def held_out_noise(self) -> dict[str, Any]:
        """For `measure`."""
        return {"photons": self.photons} if self.photons else {"alpha": self.validation.alpha}

    @property
    def ranking(self) -> str:
        """The validation score that ranks checkpoints. The paper's model can't do without any pixel."""
        if not self.measurements:
            return "psnr_aligned"
        return "residual" if self.model == "paper" else "free_residual"

    @property
    def denoiser_options(self) -> dict[str, Any]:
        """Those that differ from the plain U-Net's. Only the denoising loss would train a shallow network."""
        names = ("gated", "equivariant", *["search_width"] * bool(self.loss.denoising))
        return {name: value for name in names if (value := getattr(self.network, name))}

    @property
    def private(self) -> bool:
        """Whether the run reads any file of the user's, which may be confidential or under a licence.

        A folder that is marked as simulated counts too: real files may have joined it since.
        """
        own_weights = self.init and not models.is_shipped(self.init)
        return any((self.data_dir, self.measurements, self.instrument.mask, own_weights)) or not (
            self.simulated or self.data == "photos"
        )

    @property
    def sends_pictures(self) -> bool:
        return not self.private if self.wandb.pictures is None else self.wandb.pictures

    @property
    def sends_weights(self) -> bool:
        return not self.private if self.wandb.weights is None else self.wandb.weights

    def label_simulated(self) -> None:
        """Count the run as simulated if its folder holds data from `deepphasecut simulate`."""
        root = data_root(self.data, self.data_dir)
        if (
            not self.simulated
            and (self.data_dir or self.data not in ("photos", "patterns"))
            and simulation_mark(root)
        ):
            self.simulated, self.data_dir = True, str(root)

    def check(self) -> None:
        """Refuse values that no run could use."""
        check_choice("data set", self.data, DATA_SETS)
        check_choice("model", self.model, MODELS)
        for baseline in self.validation.baselines:
            check_choice("baseline", baseline, BASELINES)
        for name, (least, most) in _RANGES.items():
            setting = attrgetter(name)(self)
            for value in setting if isinstance(setting, tuple | list) else [setting]:
                if value is not None and not (least <= value <= most and math.isfinite(value)):
                    limits = f"at least {least:,}" if most == math.inf else f"from {least:,} to {most:,}"
                    raise InputError(f"{name} is {value}, but must be {limits}.")
        if len(parse_size(self.size or "64")) != 2 + self.volumes and self.model == "unrolled":
            raise InputError(f"DATA=crystals takes a SIZE of three sides, such as 16x16x16, not {self.size}.")
        if self.volumes and (self.model != "unrolled" or self.measurements):
            raise InputError("Volumes take MODEL=unrolled, and no MEASUREMENTS.")
        if self.volumes and (
            self.network.search_width or not (self.network.gated and self.network.equivariant)
        ):
            raise InputError(
                "A volume's denoiser is always gated and equivariant, and takes no search_width."
            )
        if self.volumes and self.data != "crystals" and (self.data != "folder" or self.simulated):
            raise InputError(
                f"SIZE is {self.size}, but volumes are DATA=crystals, or your own in DATA=folder."
            )
        if self.data == "photos" and (self.simulated or self.data_dir):
            option = "SIMULATED=1" if self.simulated else "DATA_DIR. For your own pictures, use DATA=folder"
            raise InputError(
                f"DATA=photos is the real photographs inside scikit-image, and takes no {option}."
            )
        if self.data == "patterns" and not (self.init and self.measurements and self.model == "unrolled"):
            raise InputError(
                "To learn from patterns alone, give MEASUREMENTS, and an unrolled model as INIT."
            )
        if self.data == "patterns" and (self.simulated or self.data_dir):
            raise InputError("DATA=patterns uses no pictures, and takes neither DATA_DIR nor SIMULATED=1.")
        instrument = self.instrument
        if self.model == "paper" and (instrument.mask or instrument.blur or instrument.oversampling != 2):
            raise InputError(
                "MODEL=paper needs whole, sharp patterns of twice the object's size. Of the instrument "
                "it takes only the photons."
            )
        for name in () if self.measurements else READING[3:]:
            if getattr(instrument, name) not in ("", None):
                raise InputError(f"instrument.{name} says how to read MEASUREMENTS, and there are none.")
        if self.simulated and self.data_dir:
            raise InputError("Give SIMULATED=1 or DATA_DIR, not both: simulated files go to the cache.")
        if self.network.generators != "GH" and self.model != "paper":
            raise InputError("G alone and H alone are ablations of MODEL=paper.")
        if self.loss.denoising and self.model == "paper":
            raise InputError("loss.denoising needs the unrolled model: the paper's has no denoiser.")
        if self.model == "paper" and (self.denoiser_options or self.network.search_width):
            raise InputError(
                "network.search_width, gated and equivariant need the unrolled model's denoisers."
            )
        if self.loss.denoising and not self.batch.denoised:
            raise InputError("loss.denoising needs pictures: set batch.denoised to 1 or more.")


def _settings_of(init: str) -> dict[str, Any]:
    """Return the settings that an earlier model's networks were made with."""
    file = models.located(init)
    try:
        stated = models.description(file)
        options = stated.get("options", {})
        network = {name: options.get(name, DEFAULTS[f"network.{name}"]) for name in _OPTIONS}
        network |= {"width": stated["width"], "generators": stated["parts"]}
        return {"model": stated["model"], "network": network}
    except (KeyError, TypeError, AttributeError) as error:
        raise models.unreadable(file, "it doesn't describe its networks") from error


def _recipe(data: str, model: str, tuning: bool) -> dict[str, Any]:
    """Return the settings of MODEL.yaml, overridden by those of DATA-MODEL.yaml and MODEL-tuning.yaml."""
    recipe: dict[str, Any] = {}
    names = [model, f"{data}-{model}", *[f"{model}-tuning"] * (tuning and data != "patterns")]
    paths = [RECIPES / f"{name}.yaml" for name in names]
    for path in filter(Path.exists, paths):
        for name, value in yaml.safe_load(path.read_bytes()).items():
            if isinstance(value, dict):
                members = {
                    key: tuple(one) if isinstance(one, list) and key != "baselines" else one
                    for key, one in value.items()
                }
                value = recipe.get(name, {}) | members
            recipe[name] = value
    return recipe


_RANGES: dict[str, tuple[float, float]] = {
    "steps": (1, 10**9),
    "epochs": (1e-9, 10**6),
    "devices": (1, 1024),
    "seed": (0, 2**32 - 1),
    "batch.size": (1, 4096),
    "batch.denoised": (0, 64),
    "batch.alpha": (0, math.inf),
    "network.width": (1, 256),
    "network.search_width": (0, 256),
    "network.discriminator_width": (1, 256),
    "loss.kappa": (0, math.inf),
    "loss.rho": (0, math.inf),
    "loss.adversarial": (0, math.inf),
    "loss.denoising": (0, math.inf),
    "optimizer.lr": (0, 1),
    "optimizer.betas": (0, 0.999999),
    "optimizer.warmup": (0, math.inf),
    "optimizer.decay": (0, 1),
    "optimizer.final": (0, 1),
    "optimizer.clip": (1e-9, math.inf),
    "instrument.photons": (1, 1e18),
    "instrument.oversampling": (1, 16),
    "rounds.batches": (1, math.inf),
    "rounds.patterns": (1, 100_000),
    "validation.every_batches": (1, math.inf),
    "validation.images": (1, 10_000),
    "validation.alpha": (0, math.inf),
    "checkpoint.every_batches": (1, math.inf),
    "checkpoint.every_minutes": (0, math.inf),
}


def parse_size(text: str) -> tuple[int, ...]:
    """Read "64", "96x160", which is height by width, or a volume's three sides."""
    if not re.fullmatch(r"\s*\d{1,9}\s*(?:[x×,*]\s*\d{1,9}\s*){0,2}", text.lower()):
        raise InputError(f"The size is {text!r}, but must be like 64 or 96x160, or 16x16x16 for volumes.")
    shape = tuple(map(int, re.findall(r"\d+", text)))
    return checked_shape(shape * 2 if len(shape) == 1 else shape, "The size")


def checked_shape(shape: tuple[int, ...], what: str) -> tuple[int, ...]:
    found = f"{what} is {'×'.join(map(str, shape))}"
    least = SIDES[0] // (len(shape) - 1)
    if min(shape) < least or max(shape) > SIDES[1]:
        raise InputError(f"{found}, but must be from {least} to {SIDES[1]} a side.")
    if math.prod(shape) > MOST_VOXELS:
        raise InputError(f"{found}, which is past the limit of {MOST_VOXELS:,} voxels.")
    return shape


def flattened(settings: Any, name: str = "") -> dict[str, Any]:
    """Return nested settings under dotted names."""
    if not isinstance(settings, dict):
        return {name[1:]: list(settings) if isinstance(settings, tuple) else settings}
    return {
        key: leaf
        for part, value in settings.items()
        for key, leaf in flattened(value, f"{name}.{part}").items()
    }


DEFAULTS = flattened(
    {
        one.name: asdict(value) if isinstance(value := _default(one), _Settings) else value
        for one in fields(Config)
    }
)
"""Each setting's value where no recipe has one."""
