"""The LightningModule that trains either model on unpaired batches: equations 22 to 36."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.core.optimizer import LightningOptimizer
from torch import Tensor, nn

from deepphasecut import losses
from deepphasecut.api.reconstruction import reconstruct
from deepphasecut.config import Config
from deepphasecut.datamodules.batches import Batch, HeldOut
from deepphasecut.metrics import Quality
from deepphasecut.networks import MODELS, UnrolledGenerators
from deepphasecut.networks.channels import CHANNELS_LAST
from deepphasecut.networks.generators import Estimate
from deepphasecut.networks.patchgan import PatchGAN
from deepphasecut.optimizer import OrthogonalAdam
from deepphasecut.physics.ambiguities import align
from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import Constraint, Problem
from deepphasecut.physics.projections import project_magnitude
from deepphasecut.runtime.errors import DivergedError

SHARES_EVERY = 50
"""Batches between measurements of each loss's gradient, which cost a backward pass for each loss."""
MOST_SKIPS = 40
"""A run stops after about this many batches in a row with a non-finite gradient."""


class DeepPhaseCut(LightningModule):
    def __init__(self, config: Config, constraint: Constraint, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.config = config
        self.operator = Fourier(shape)
        self.generators = MODELS[config.model](
            constraint, shape, config.network.width, config.network.generators, **config.denoiser_options
        )
        self.generators.simulated, self.generators.upright = config.simulated, config.upright
        self.discriminators = nn.ModuleList(
            PatchGAN(config.network.discriminator_width, len(shape)) for _ in range(2)
        )
        self.to(memory_format=CHANNELS_LAST[len(shape)])
        self.quality = nn.ModuleDict({"G": Quality(), "H": Quality()})
        self.batches = 0  # Lightning's global_step counts two updates for each batch.
        self.last_batch: float | None = None
        """Where the trainer will stop, once one is running."""
        self.skips = 0
        self.verdicts: dict[str, Tensor] = {}
        self.latest: dict[str, float] = {}

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        """Find where this trainer will stop, by its epochs or by its steps, of which a batch takes two."""
        trainer, left = self.trainer, math.inf
        if trainer.max_epochs is not None and trainer.max_epochs >= 0:
            left = (trainer.max_epochs - trainer.current_epoch) * trainer.num_training_batches - batch_idx
        if trainer.max_steps >= 0:
            left = min(left, math.ceil((trainer.max_steps - trainer.global_step) / 2))
        self.last_batch = self.batches + max(1, left)

    def training_step(self, batch: Batch, _: int) -> None:
        generating, discriminating = cast(list[LightningOptimizer], self.optimizers())
        logged: dict[str, Tensor] = {}
        rate = self.learning_rate()

        with self.toggled_optimizer(generating):
            measured, synthetic = self.estimate(batch)
            terms = self.generator_losses(batch, measured, synthetic)
            if self.batches % SHARES_EVERY == 0:
                logged |= self.gradient_shares(terms)
            self.update(generating, torch.stack(list(terms.values())).sum())

        with self.toggled_optimizer(discriminating):
            terms["discriminators"] = self.discriminator_loss(batch, measured)
            self.update(discriminating, terms["discriminators"])

        self.batches += 1
        logged |= {f"loss/{name}": term.detach() for name, term in terms.items()} | self.verdicts
        means = self.trainer.strategy.reduce(torch.stack(list(logged.values()))).tolist()
        self.record(dict(zip(logged, means, strict=True), learning_rate=rate))

    def estimate(self, batch: Batch) -> tuple[Estimate, Estimate]:
        """Return the estimates from the real measurements and from |A x|, made in one pass."""
        both = self.generators(torch.cat([batch.b, batch.b_of_x]), seed=self.batches)
        measured, synthetic = zip(*(part.chunk(2) for part in both), strict=True)
        return Estimate(*measured), Estimate(*synthetic)

    def generator_losses(self, batch: Batch, measured: Estimate, synthetic: Estimate) -> dict[str, Tensor]:
        """Return the weighted terms of equation 34."""
        weights, operator = self.config.loss, self.operator
        x = align(batch.x, synthetic.rough.detach()) if weights.robust else batch.x

        def mean(errors: Tensor) -> Tensor:
            return (losses.logarithmic(errors) if weights.robust else errors).mean()

        leakage = losses.phasecut(operator, measured.field) + losses.phasecut(operator, synthetic.field)
        cycle = (
            losses.image_cycle(x, synthetic.image)
            + losses.image_cycle(x, synthetic.rough)
            + losses.measurement_cycle(operator, batch.b, measured.image)
        )
        phi, psi = self.discriminators
        adversarial = losses.adversarial(phi(measured.rough)) + losses.adversarial(psi(measured.image))
        terms = {
            "phasecut": weights.rho * mean(leakage),
            "cycle": weights.kappa * mean(cycle),
            "adversarial": weights.adversarial * adversarial.mean(),
        }
        if weights.denoising and isinstance(self.generators, UnrolledGenerators):
            pairs = self.generators.denoising_pairs(batch.clean, batch.normal, batch.quantile)
            terms["denoising"] = weights.denoising * mean(
                torch.cat([losses.denoising(*pair) for pair in pairs])
            )
        return terms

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
        self.skips += 2  # The other side's good step takes one back.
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

    def evaluate(self, batch: HeldOut, starts: int | None) -> dict[str, Tensor]:
        """Score what `reconstruct` gives as H's image, and z's image for its phase as G's."""
        images = dict.fromkeys(self.quality, batch.b)
        if len(batch.b) and isinstance(self.generators, UnrolledGenerators):
            with torch.autocast(self.device.type, enabled=False):
                x = reconstruct(
                    batch.b, self.generators, shape=self.operator.shape, origin="corner", starts=starts
                ).image
                problem = Problem.of(
                    Fourier(x.shape[1:], real=not x.is_complex()), self.generators.constraint, batch.b
                )
                images = {
                    "G": problem.operator.extract(project_magnitude(problem, problem.operator.embed(x))),
                    "H": x,
                }
        elif len(batch.b):  # A rank may have no share of the last batch.
            estimate = self.generators(batch.b)
            images = {"G": estimate.rough, "H": estimate.image}
        for name, image in images.items():
            self.quality[name].update(image, batch.x, batch.b)  # type: ignore[operator]
        return images

    def on_validation_epoch_end(self) -> None:
        self.record_quality("val")

    def on_test_epoch_end(self) -> None:
        self.record_quality("test")

    def record_quality(self, split: str) -> None:
        for name, metric in cast(dict[str, Quality], self.quality).items():
            self.record({f"{split}/{score}/{name}": value for score, value in metric.compute().items()})
            metric.reset()

    @property
    def headline(self) -> str:
        """The validation score that ranks checkpoints: recorded measurements have only their residual."""
        return "residual" if self.config.measurements else "psnr_aligned"

    def record(self, values: Mapping[str, Tensor | float]) -> None:
        """Send numbers to every logger, against the count of batches."""
        numbers = {name: float(value) for name, value in values.items()}
        self.latest |= numbers
        for logger in self.loggers:
            logger.log_metrics(numbers, step=self.batches)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(batches=self.batches, skips=self.skips)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.batches, self.skips = checkpoint["batches"], checkpoint["skips"]
