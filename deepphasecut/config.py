"""Every setting of a training run. The recipes in `experiments/` override these, and users override both."""

import math
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Literal

from deepphasecut.errors import InputError, check_choice

DATA_SETS = ("photos", "fastmri")
MODELS = ("unrolled", "paper")
BASELINES = ("hio", "alternating-ml", "alternating-ml-coded")


@dataclass
class BatchConfig:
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
class NetworkConfig:
    """The sizes of the networks.

    Attributes:
        width: Channels in the first layer of G and of H.
        discriminator_width: Channels in the first layer of each PatchGAN.
    """

    width: int = 64
    discriminator_width: int = 64


@dataclass
class LossConfig:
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
class OptimizerConfig:
    """Adam, for the generators and for the discriminators.

    Attributes:
        lr: The highest learning rate.
        betas: Adam's β₁ and β₂.
        warmup: Batches over which the rate rises.
        decay: The last share of the run, over which the rate falls linearly to 0.
        clip: The largest gradient norm, or null for no limit.
    """

    lr: float = 2e-4
    betas: tuple[float, float] = (0.5, 0.999)
    warmup: int = 0
    decay: float = 0.5
    clip: float | None = None


@dataclass
class ValidationConfig:
    """The held-out images, and what is compared on them.

    Attributes:
        every_batches: How often the model is scored and pictured.
        images: The most images of the validation split, and of the test split.
        alpha: The shot noise of their measurements.
        baselines: The classical solvers to chart beside the model.
    """

    every_batches: int = 250
    images: int = 32
    alpha: float = 0.0
    baselines: list[str] = field(default_factory=lambda: list(BASELINES))


@dataclass
class CheckpointConfig:
    """When to save, besides after each validation and on a signal.

    Attributes:
        every_batches: Batches between saves.
        every_minutes: The most time between saves.
    """

    every_batches: int = 500
    every_minutes: float = 10.0


@dataclass
class WandbConfig:
    """Weights & Biases.

    Attributes:
        mode: By default online if you are logged in, and else offline.
        project: The project that gets the run.
    """

    mode: Literal["auto", "offline", "disabled"] = "auto"
    project: str = "deepphasecut"


@dataclass
class Config:
    """Train a model, or resume the run that its folder holds.

    Attributes:
        data: The data set: photos or fastmri.
        data_dir: Where it lies. By default data/DATA.
        simulated: Train on a simulation of the data set.
        model: unrolled or paper.
        run: The run folder. By default runs/DATA-MODEL.
        steps: Batches to train for. A larger number extends a finished run.
        seed: Fixes the first weights and every batch.
        precision: By default bf16-mixed where the hardware has it, and else 32-true.
    """

    data: str = "photos"
    data_dir: str = ""
    simulated: bool = False
    model: str = "unrolled"
    run: str = ""
    steps: int = 1000
    seed: int = 0
    precision: Literal["auto", "32-true", "bf16-mixed"] = "auto"
    batch: BatchConfig = field(default_factory=BatchConfig)
    network: NetworkConfig = field(default_factory=NetworkConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    validation: ValidationConfig = field(default_factory=ValidationConfig)
    checkpoint: CheckpointConfig = field(default_factory=CheckpointConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)

    @property
    def name(self) -> str:
        return f"{self.data}-{self.model}" + ("-simulated" if self.simulated else "")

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
        if self.loss.denoising and self.model == "paper":
            raise InputError("loss.denoising needs the unrolled model: the paper's has no denoiser.")
        if self.loss.denoising and not self.batch.denoised:
            raise InputError("loss.denoising needs pictures: set batch.denoised to 1 or more.")


_RANGES: dict[str, tuple[float, float]] = {
    "steps": (1, 10**9),
    "seed": (0, 2**32 - 1),
    "batch.size": (1, 4096),
    "batch.denoised": (0, 64),
    "batch.alpha": (0, math.inf),
    "network.width": (1, 256),
    "network.discriminator_width": (1, 256),
    "loss.kappa": (0, math.inf),
    "loss.rho": (0, math.inf),
    "loss.adversarial": (0, math.inf),
    "loss.denoising": (0, math.inf),
    "optimizer.lr": (0, 1),
    "optimizer.betas": (0, 0.999999),
    "optimizer.warmup": (0, math.inf),
    "optimizer.decay": (0, 1),
    "optimizer.clip": (1e-9, math.inf),
    "validation.every_batches": (1, math.inf),
    "validation.images": (1, 10_000),
    "validation.alpha": (0, math.inf),
    "checkpoint.every_batches": (1, math.inf),
    "checkpoint.every_minutes": (0, math.inf),
}


def flattened(settings: Any, name: str = "") -> dict[str, Any]:
    """Return nested settings under dotted names."""
    if not isinstance(settings, dict):
        return {name[1:]: list(settings) if isinstance(settings, tuple) else settings}
    return {
        key: leaf
        for part, value in settings.items()
        for key, leaf in flattened(value, f"{name}.{part}").items()
    }
