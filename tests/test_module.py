"""The training step: its order, its gradients, and what it learns."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback

from deepphasecut.module import DeepPhaseCut
from deepphasecut.runtime.errors import DivergedError
from deepphasecut.training.cluster import make_trainer

both_models = pytest.mark.parametrize("model", ["unrolled", "paper"])


def module_for(data):
    return DeepPhaseCut(data.config, data.constraint, data.shape)


def fit(module, data, *callbacks):
    trainer = make_trainer(data.config, callbacks, [])
    trainer.limit_val_batches = 0
    trainer.fit(module, data)


def flat(network):
    return torch.cat([weights.detach().flatten() for weights in network.parameters()])


@both_models
def test_the_sides_step_in_turn_and_leave_each_other_alone(make_data, model):
    data = make_data(f"--model={model}", "--steps=3")
    module = module_for(data)
    states = []

    def note(*_):
        states.append((flat(module.generators), *map(flat, module.discriminators)))

    fit(module, data, LambdaCallback(on_before_optimizer_step=note, on_train_end=note))
    moved = [[not torch.equal(*pair) for pair in zip(*step, strict=True)] for step in pairwise(states)]
    assert moved == [[True, False, False], [False, True, True]] * 3


@both_models
def test_every_loss_reaches_the_generators(make_data, monkeypatch, model):
    monkeypatch.setattr("deepphasecut.module.SHARES_EVERY", 1)
    small = ("--steps=60", "--network.width=8", "--network.discriminator_width=16")
    data = make_data(f"--model={model}", "--loss.adversarial=1", *small)
    module, history = module_for(data), []
    fit(module, data, LambdaCallback(on_train_batch_end=lambda *_: history.append(dict(module.latest))))
    assert sum(share for name, share in module.latest.items() if "share" in name) == pytest.approx(1)
    for name in ("phasecut", "cycle", "adversarial", *["denoising"] * (model == "unrolled")):
        assert np.mean([row[f"gradient_share/{name}"] for row in history]) > 0.01, name


def test_the_total_is_equation_34(make_data):
    data = make_data("--model=paper", "--loss.kappa=3", "--loss.rho=7")
    module, batch = module_for(data), data.measured(data.draw(0))
    with torch.no_grad():
        terms = module.generator_losses(batch, *module.estimate(batch))
        real, made = module.generators(batch.b), module.generators(batch.b_of_x)
        phi, psi = module.discriminators
        scores = phi(real.rough), psi(real.image)

    def norm(values):
        return float((abs(np.asarray(values)) ** 2).sum()) / batch.x.numel()

    leakage = sum(norm(z.field[:, 64:]) + norm(z.field[:, :64, 64:]) for z in (real, made))
    pattern = abs(np.fft.fft2(real.image, (128, 128), norm="ortho"))
    cycle = (
        norm(batch.x - made.image.abs()) + norm(batch.x - made.rough.abs()) + norm(batch.b.numpy() - pattern)
    )
    assert terms["phasecut"] == pytest.approx(7 * leakage, rel=1e-3)
    assert terms["cycle"] == pytest.approx(3 * cycle, rel=1e-3)
    assert terms["adversarial"] == pytest.approx(sum(((s - 1) ** 2).mean().item() for s in scores), rel=1e-3)


@both_models
@pytest.mark.parametrize("complex_data", [False, True])
@pytest.mark.parametrize("zeros", [np.s_[:], np.s_[:, 20:109]])
def test_gradients_are_finite_where_b_is_zero(make_data, fastmri_folder, model, complex_data, zeros):
    data = make_data(f"--model={model}", *(["--data=fastmri", f"--data_dir={fastmri_folder}"] * complex_data))
    module, batch = module_for(data), data.measured(data.draw(0))
    for tensor in (batch.b, batch.b_of_x, batch.x, batch.clean):
        tensor[zeros] = 0
    terms = module.generator_losses(batch, *module.estimate(batch)) | module.denoising_loss(batch)
    sum(terms.values()).backward()
    assert all(weights.grad.isfinite().all() for weights in module.generators.parameters())


def test_non_finite_gradients_never_reach_the_weights_and_end_the_run(make_data):
    data = make_data("--steps=100")
    module = module_for(data)
    before = flat(module.generators)
    next(module.generators.parameters()).register_hook(lambda gradient: gradient * torch.nan)
    with pytest.raises(DivergedError):
        fit(module, data)
    assert torch.equal(flat(module.generators), before) and module.batches < 50


def test_the_learning_rate_rises_holds_and_falls(make_data):
    module = module_for(
        make_data("--steps=10", "--optimizer.lr=1", "--optimizer.warmup=2", "--optimizer.decay=0.4")
    )
    rates = []
    for module.batches in range(10):
        rates.append(module.learning_rate())
    assert rates == [0.5, 1, 1, 1, 1, 1, 1, 0.75, 0.5, 0.25]


def test_the_denoising_loss_alone_trains_only_the_denoisers_to_the_trainers_last_step(make_data):
    data = make_data("--steps=9", "--loss.kappa=0", "--loss.rho=0", "--loss.adversarial=0")
    module = module_for(data)
    model = module.generators
    parts = (model.step, model.searcher, model.refiner, module.discriminators)
    before, trainer = list(map(flat, parts)), make_trainer(data.config, [], [])
    trainer.limit_val_batches, trainer.fit_loop.epoch_loop.max_steps = 0, 3
    trainer.fit(module, data)
    assert [torch.equal(flat(part), old) for part, old in zip(parts, before, strict=True)] == [0, 0, 1, 1]
    assert module.batches == module.last_batch == 3 and "loss/cycle" not in module.latest
