"""The LightningModule that trains either model on unpaired batches: equations 22 to 36."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, cast

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.core.optimizer import LightningOptimizer
from torch import Tensor, nn

from deepphasecut import losses
from deepphasecut.api.reconstruction import reconstruct
from deepphasecut.api.trials import reconstructed
from deepphasecut.config import Config
from deepphasecut.datamodules.batches import Batch, HeldOut
from deepphasecut.metrics import Quality
from deepphasecut.networks import MODELS, UnrolledGenerators, weights
from deepphasecut.networks.channels import CHANNELS_LAST
from deepphasecut.networks.generators import Estimate
from deepphasecut.networks.patchgan import PatchGAN
from deepphasecut.optimizer import OrthogonalAdam
from deepphasecut.physics.ambiguities import align
from deepphasecut.physics.problem import Constraint
from deepphasecut.physics.projections import project_magnitude
from deepphasecut.runtime.errors import DivergedError, InputError
from deepphasecut.runtime.models import KEY

SHARES_EVERY = 50
"""Batches between measurements of each loss's gradient, which cost a backward pass for each loss."""
LOSSES = ("phasecut", "cycle", "adversarial", "denoising")
MOST_SKIPS = 40
"""A run stops after about this many batches in a row with a non-finite gradient."""


Loss = Callable[[Batch, Estimate, Estimate], Tensor]
"""Takes a batch, and the estimates from its `b` and from its `b_of_x`."""


class DeepPhaseCut(LightningModule):
    def __init__(
        self,
        config: Config | Mapping[str, Any],
        constraint: Constraint,
        shape: tuple[int, ...],
        denoiser: nn.Module | None = None,
        extra_losses: Mapping[str, Loss] | None = None,
        initialize: bool = True,
    ) -> None:
        """Make the networks, with the weights of `config.init` unless a checkpoint's are to follow.

        `denoiser` is a network of (x, sigma) for the unrolled model. `extra_losses` join the generators'.
        """
        super().__init__()
        self.automatic_optimization = False
        self.config = config = config if isinstance(config, Config) else Config.of(config)
        self.extra_losses, options = dict(extra_losses or {}), config.denoiser_options
        if denoiser is not None:
            if config.model != "unrolled":
                raise InputError("denoiser= needs the unrolled model: the paper's has none.")
            options["denoiser"] = denoiser
        if taken := self.extra_losses.keys() & {*LOSSES, "discriminators"}:
            raise InputError(f"An extra loss can't be called {min(taken)!r}, as one of the model's own is.")
        self.generators = MODELS[config.model](
            constraint, tuple(shape), config.network.width, config.network.generators, **options
        )
        self.generators.simulated, self.generators.upright = config.simulated, config.upright
        if config.init and initialize:
            weights.initialize(self.generators, config.init)
        self.discriminators = nn.ModuleList(
            PatchGAN(config.network.discriminator_width, len(shape)) for _ in range(2)
        )
        self.to(memory_format=CHANNELS_LAST[len(shape)])
        self.quality = nn.ModuleDict({"G": Quality(), "H": Quality()})
        self.framed = config.framed or bool(self.extra_losses)
        self.updates = 1 + self.framed
        """In a batch. Lightning's global_step counts these."""
        self.batches = 0
        self.last_batch: float | None = None
        """Where the trainer will stop, once one is running."""
        self.skips = 0
        self.verdicts: dict[str, Tensor] = {}
        self.latest: dict[str, float] = {}

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        """Find where this trainer will stop, by its epochs or by its steps."""
        trainer, left = self.trainer, math.inf
        if trainer.max_epochs is not None and trainer.max_epochs >= 0:
            left = (trainer.max_epochs - trainer.current_epoch) * trainer.num_training_batches - batch_idx
        if trainer.max_steps >= 0:
            left = min(left, math.ceil((trainer.max_steps - trainer.global_step) / self.updates))
        self.last_batch = self.batches + max(1, left)

    def training_step(self, batch: Batch, _: int) -> None:
        generating, discriminating = cast(list[LightningOptimizer], self.optimizers())
        logged: dict[str, Tensor] = {}
        rate = self.learning_rate()

        with self.toggled_optimizer(generating):
            estimates = self.estimate(batch) if self.framed else None
            terms = self.generator_losses(batch, *estimates) if estimates else {}
            terms |= self.denoising_loss(batch)
            if self.batches % SHARES_EVERY == 0:
                logged |= self.gradient_shares(terms)
            self.update(generating, torch.stack(list(terms.values())).sum())

        if estimates:
            with self.toggled_optimizer(discriminating):
                terms["discriminators"] = self.discriminator_loss(batch, estimates[0])
                self.update(discriminating, terms["discriminators"])

        self.batches += 1
        logged |= {f"loss/{name}": term.detach() for name, term in terms.items()} | self.verdicts
        means = self.trainer.strategy.reduce(torch.stack(list(logged.values()))).tolist()
        self.record(dict(zip(logged, means, strict=True), learning_rate=rate))
        self.trainer.callback_metrics.update(zip(logged, torch.tensor(means), strict=True))

    def estimate(self, batch: Batch) -> tuple[Estimate, Estimate]:
        """Return the estimates from the real measurements and from |A x|, made in one pass."""
        both = self.generators(torch.cat([batch.b, batch.b_of_x]), self.batches, batch.detector)
        measured, synthetic = zip(*(part.chunk(2) for part in both), strict=True)
        return Estimate(*measured), Estimate(*synthetic)

    def generator_losses(self, batch: Batch, measured: Estimate, synthetic: Estimate) -> dict[str, Tensor]:
        """Return the weighted terms of equation 34."""
        weights, operator = self.config.loss, batch.detector.operator(batch.b)
        x = align(batch.x, synthetic.rough.detach()) if weights.robust else batch.x

        leakage = losses.phasecut(operator, measured.field) + losses.phasecut(operator, synthetic.field)
        cycle = (
            losses.image_cycle(x, synthetic.image)
            + losses.image_cycle(x, synthetic.rough)
            + losses.measurement_cycle(batch.detector, batch.b, measured.image)
        )
        phi, psi = self.discriminators
        adversarial = losses.adversarial(phi(measured.rough)) + losses.adversarial(psi(measured.image))
        terms = {
            "phasecut": weights.rho * self.mean(leakage),
            "cycle": weights.kappa * self.mean(cycle),
            "adversarial": weights.adversarial * adversarial.mean(),
        }
        return terms | {
            name: loss(batch, measured, synthetic).mean() for name, loss in self.extra_losses.items()
        }

    def denoising_loss(self, batch: Batch) -> dict[str, Tensor]:
        config = self.config
        if not (config.loss.denoising and isinstance(self.generators, UnrolledGenerators)):
            return {}
        pairs = self.generators.denoising_pairs(batch.clean, batch.normal, batch.quantile)
        masked = config.instrument.mask or config.measurements
        unmeasured = batch.b[0].isnan() if masked else None
        errors = torch.cat([losses.denoising(*pair, unmeasured, self.generators.shape) for pair in pairs])
        return {"denoising": config.loss.denoising * self.mean(errors)}

    def mean(self, errors: Tensor) -> Tensor:
        return (losses.logarithmic(errors) if self.config.loss.robust else errors).mean()

    def discriminator_loss(self, batch: Batch, measured: Estimate) -> Tensor:
        """Return the sum of equations 30 and 31, and note the mean verdicts."""
        terms, fakes = [], (measured.rough, measured.image)
        for side, judge, made in zip("GH", self.discriminators, fakes, strict=True):
            real, fake = judge(torch.cat([batch.x.abs(), made.detach().abs()])).chunk(2)
            terms.append(losses.discrimination(real, fake))
            for kind, verdicts in (("real", real), ("fake", fake)):
                self.verdicts[f"discriminator/{side}/{kind}"] = verdicts.detach().float().mean()
        return torch.stack(terms).sum(0).mean()

    def gradient_shares(self, terms: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the norm of each term's gradient in the generators, as a share of the norms' sum."""
        weights = list(self.generators.parameters())
        norms = {}
        for name, term in terms.items():
            gradients: Sequence[Tensor] = [term.new_zeros(())]
            if term.requires_grad:  # With H alone, PhaseCut reaches no weight.
                gradients = torch.autograd.grad(term, weights, retain_graph=True, materialize_grads=True)
            norms[f"gradient_share/{name}"] = nn.utils.get_total_norm(gradients)
        return {name: norm / sum(norms.values()) for name, norm in norms.items()}

    def update(self, optimizer: LightningOptimizer, loss: Tensor) -> None:
        optimizer.optimizer.param_groups[0]["lr"] = self.learning_rate()
        optimizer.optimizer.zero_grad()
        self.manual_backward(loss)
        optimizer.step()

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        """Clip the gradient, or drop it if it is not finite: a single such step would ruin the weights.

        By now it is unscaled, and averaged over the ranks, so they all decide alike.
        """
        side = optimizer.param_groups[0]["params"]
        norm = nn.utils.get_total_norm(
            [weights.grad for weights in side if weights.grad is not None], foreach=True
        )
        if norm.isfinite():
            self.skips = max(0, self.skips - 1)
            if self.config.optimizer.clip is not None:
                nn.utils.clip_grads_with_norm_(side, self.config.optimizer.clip, norm, foreach=True)
            return
        optimizer.zero_grad()
        self.skips += self.updates  # The other side's good step takes one back.
        if self.skips > MOST_SKIPS:
            raise DivergedError(
                f"The gradients stopped being finite, by batch {self.batches}. The checkpoints are from "
                "before that. Try a new run with a lower optimizer.lr, or resume with --precision=32-true."
            )

    def learning_rate(self) -> float:
        """Return the rate for this batch. It falls towards the trainer's end, and holds if there is none."""
        settings, steps = self.config.optimizer, self.last_batch or self.config.steps
        rising = (self.batches + 1) / max(1, settings.warmup)
        decays = settings.decay and steps < math.inf
        falling = max(0, steps - self.batches) / (settings.decay * steps) if decays else 1
        return settings.lr * min(1, rising, settings.final + (1 - settings.final) * falling)

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        settings = self.config.optimizer
        fused = self.trainer.precision != "16-mixed"  # Fused Adam unscales too late for clipping.
        kinds = (OrthogonalAdam if settings.orthogonal else torch.optim.Adam, torch.optim.Adam)
        return [
            kind(side.parameters(), settings.lr, settings.betas, fused=fused)
            for kind, side in zip(kinds, (self.generators, self.discriminators), strict=True)
        ]

    def validation_step(self, batch: HeldOut, _: int) -> dict[str, Tensor]:
        return self.evaluate(batch, starts=1)

    def test_step(self, batch: HeldOut, _: int) -> dict[str, Tensor]:
        return self.evaluate(batch, starts=None)

    def predict_step(self, batch: HeldOut | Tensor | Sequence[Tensor], _: int) -> Tensor:
        """Return the objects of a data module's patterns, or of a loader's magnitudes."""
        with torch.autocast(self.device.type, enabled=False):
            if isinstance(batch, HeldOut):
                return reconstructed(batch.b, self.generators, batch.detector).image
            b = batch if isinstance(batch, Tensor) else batch[0]
            shape = [round(side / self.config.instrument.oversampling) for side in b.shape[1:]]
            return reconstruct(b, self.generators, shape=shape, blur=self.config.instrument.blur).image

    def evaluate(self, batch: HeldOut, starts: int | None) -> dict[str, Tensor]:
        """Score what `reconstruct` gives as H's image, and z's image for its phase as G's."""
        b, truth, detector, free = batch
        images = dict.fromkeys(self.quality, b)
        if len(b) and isinstance(self.generators, UnrolledGenerators):
            with torch.autocast(self.device.type, enabled=False):
                x = reconstructed(b, self.generators, detector, free, starts=starts).image
                problem = self.generators.pose(b, detector).given(free=free)
                field = project_magnitude(problem, problem.operator.embed(x))
                images = {"G": problem.operator.extract(field), "H": x}
        elif len(b):  # A rank may have no share of the last batch.
            estimate = self.generators(b)
            images = {"G": estimate.rough, "H": estimate.image}
        for name, image in images.items():
            self.quality[name].update(image, truth, b, detector, free)  # type: ignore[operator]
        return images

    def on_validation_epoch_end(self) -> None:
        self.record_quality("val")

    def on_test_epoch_end(self) -> None:
        self.record_quality("test")

    def record_quality(self, split: str) -> None:
        """Log through Lightning, for its callbacks and for what `validate` and `test` return."""
        scores: dict[str, float] = {}
        for name, metric in cast(dict[str, Quality], self.quality).items():
            scores |= {f"{split}/{score}/{name}": float(value) for score, value in metric.compute().items()}
            metric.reset()
        self.latest |= scores
        self.log_dict(scores | {"step": float(self.batches)}, sync_dist=True, reduce_fx="max")

    def record(self, values: Mapping[str, Tensor | float]) -> None:
        """Send numbers to every logger, against the count of batches."""
        numbers = {name: float(value) for name, value in values.items()}
        self.latest |= numbers
        for logger in self.loggers:
            logger.log_metrics(numbers, step=self.batches)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # `save_hyperparameters` would send the settings to the loggers too, with their paths.
        model = weights.described(self.generators)
        arguments = {"config": asdict(self.config), "initialize": False}
        arguments |= {name: model[name] for name in ("constraint", "shape")}
        checkpoint.update({KEY: model, "hyper_parameters": arguments}, batches=self.batches, skips=self.skips)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.batches, self.skips = checkpoint["batches"], checkpoint["skips"]
        self.generators.simulated |= checkpoint.get(KEY, {}).get("simulated", False)
