"""Fitting, recovering, saving and loading the DKL-SVGP."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import surrogate
from scba import InputError
from surrogate.data import Dataset
from surrogate.models.dkl.bound import moments
from surrogate.models.dkl.config import PAPER, Config
from surrogate.models.dkl.covariance import Covariance
from surrogate.models.dkl.scaling import Scaling
from surrogate.models.dkl.trainer import Schedule, Trainer
from surrogate.training.loop import Epoch
from surrogate.training.run import Run

SMALL = {"width": 24, "features": 6, "inducing": 16, "batch_spectra": 32, "batch_energies": 16}
CPU = Run(device="cpu")


def moving_peaks(count, seed):
    x = np.random.default_rng(seed).uniform([-0.5, -0.5, 0.2], [0.5, 0.5, 1], (count, 3))
    omega = np.linspace(-3, 3, 41)
    centre, width = x[:, :1] + x[:, 1:2] ** 2, 0.3 + 0.3 * x[:, 2:]
    spectra = width / np.pi / ((omega - centre) ** 2 + width**2)
    return Dataset.from_arrays(x, spectra, omega, box=[[-0.5, 0.5], [-0.5, 0.5], [0.2, 1]])


TRAIN, VALIDATION, TEST = (moving_peaks(200, seed) for seed in range(3))


def fit(config="default", run=CPU, data=TRAIN, **options):
    model = surrogate.create("dkl-svgp", config, **SMALL | options)
    return model.fit(data, validation=VALIDATION, run=run)


def row_rmse(predicted):
    return np.sqrt(np.mean((predicted - TEST.spectra) ** 2, axis=1)).mean()


@pytest.fixture(scope="module")
def model():
    return fit(epochs=25)


def test_it_learns_and_its_intervals_hold(model):
    mean, std = model.predict(TEST.params, return_std=True)
    assert row_rmse(mean) < 0.1 * row_rmse(TRAIN.spectra.mean(axis=0))
    assert mean.min() >= 0
    assert 0.92 < np.mean(np.abs(mean - TEST.spectra) < 1.96 * std) < 0.98


def test_a_reloaded_model_gives_the_same_mean_and_deviation(model, tmp_path):
    model.save(tmp_path / "model")
    before = model.predict(TEST.params, return_std=True)
    after = surrogate.load(tmp_path / "model").predict(TEST.params, return_std=True)
    np.testing.assert_array_equal(before, after)
    np.testing.assert_array_equal(model.predict(TEST.params), before[0])


def test_the_scaling_inverts_and_carries_deviations_to_physical_units():
    scaling = Scaling.of(TRAIN, 1e-3, pooled=False)
    y = scaling.targets(TRAIN.spectra)
    np.testing.assert_allclose([y.mean(axis=0) + 1, y.std(axis=0)], 1, atol=1e-6)
    np.testing.assert_allclose(scaling.spectra(y), TRAIN.spectra, rtol=1e-10)
    change = (scaling.spectra(y + 1e-4) - scaling.spectra(y - 1e-4)) / 2
    np.testing.assert_allclose(scaling.deviation(TRAIN.spectra, 1e-8), change, rtol=1e-5)


def test_roughness_is_the_squared_second_difference_in_the_targets_units():
    scaling = Scaling.of(TRAIN, 1e-3, pooled=True)
    parabola = np.exp(0.002 * np.arange(-20, 21)[None] ** 2) - 1e-3
    roughness = scaling.roughness(scaling.targets(parabola))
    assert roughness[0, 20] == pytest.approx((0.004 / scaling.log_scale[20]) ** 2)


def spoil_weights(gp):
    gp.network.projection.weight.data.fill_(np.nan)


def spoil_mixture(gp):
    gp.mixture.raw_mixture_means.data.fill_(np.nan)


def spoil_cholesky(gp):
    gp.q.natural_mat.data.copy_(1e12 * torch.eye(len(gp.inducing)))


@pytest.mark.parametrize("spoil", [spoil_weights, spoil_mixture, spoil_cholesky])
def test_a_nan_or_a_failed_cholesky_returns_to_the_last_good_state(spoil):
    trainer = Trainer(Config(**SMALL, epochs=3, natural_rate=0.5), TRAIN, VALIDATION, run := Run())
    starts, run_epoch = [], trainer.run_epoch

    def faulty_epoch(epoch):
        starts.append({name: p.detach().clone() for name, p in trainer.gp.by_name().items()})
        if len(starts) == 2:
            spoil(trainer.gp)
        return run_epoch(epoch)

    trainer.run_epoch = faulty_epoch
    trainer.fit()
    torch.testing.assert_close(starts[2], starts[1], rtol=0, atol=0)
    assert [record["rollbacks"] for record in run.history] == [0, 1, 1]
    assert run.history[-1]["validation"] < run.history[0]["validation"]


@pytest.mark.parametrize("config", ["default", "paper"])
def test_a_resumed_fit_equals_an_unbroken_one(config, tmp_path, monkeypatch):
    def interrupt(record):
        if record["epoch"] == 2:
            raise KeyboardInterrupt

    options = {"epochs": 3, "warmup_steps": 2, "natural_delay": 0}
    monkeypatch.setattr("surrogate.training.loop.CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        fit(config, replace(CPU, checkpoint=tmp_path, on_epoch=interrupt), **options)
    records = []
    resumed = fit(config, replace(CPU, checkpoint=tmp_path, on_epoch=records.append), **options)
    assert ["resumed" in record for record in records] == [True, True, False]
    np.testing.assert_equal(resumed.arrays, fit(config, **options).arrays)


@pytest.mark.parametrize(
    ("epoch", "natural_rate", "ceiling", "frozen"),
    [(0, 0, 0.25, True), (17.5, 0, 0.14, True), (36, 4e-5, 0.03, True), (60, 2e-4, 0.03, False)],
)
def test_the_papers_schedules(epoch, natural_rate, ceiling, frozen):
    schedule = Schedule.at(Config(**PAPER), epoch / 300, 300)
    assert schedule[:3] == pytest.approx((1, natural_rate, ceiling))
    assert schedule.mixture_frozen == frozen


def test_the_papers_stages_move_only_their_own_parameters():
    config = Config(**PAPER | SMALL | {"warmup_steps": 3})
    trainer = Trainer(config, TRAIN, VALIDATION, CPU)
    start = {name: p.detach().clone() for name, p in trainer.gp.by_name().items()}
    moved, step = [], trainer.step

    def watched_step(*batch):
        now = trainer.gp.by_name()
        moved.append({name for name in start if not torch.equal(now[name], start[name])})
        return step(*batch)

    trainer.step = watched_step
    trainer.run_epoch(Epoch(0, 300, 1.0, np.random.default_rng(0), lambda: 0.0))
    assert moved[0] == {"raw_noise"}
    assert {"raw_s1", "raw_s2"} <= moved[-1]
    assert not any(name.startswith(("natural", "raw_mixture")) for name in moved[-1])


def test_the_network_has_a_gradient_before_the_natural_steps_begin():
    config = Config(**PAPER | SMALL)
    trainer = Trainer(config, TRAIN, VALIDATION, CPU)
    trainer.step(torch.arange(32), torch.arange(41), Schedule.at(config, 0, 300))
    weight = trainer.gp.network.projection.weight
    assert weight.grad.norm() > config.weight_decay * weight.norm()


def test_the_papers_recipe_learns():
    stages = {"natural_delay": 1, "natural_ramp": 1, "noise_anneal": 2, "mixture_freeze": 2}
    model = fit("paper", epochs=12, warmup_steps=5, natural_rate=0.05, **stages)
    assert row_rmse(model.predict(TEST.params)) < 0.5 * row_rmse(TRAIN.spectra.mean(axis=0))


def test_the_papers_patience_outlasts_the_epochs_in_which_q_is_frozen():
    stages = {"natural_delay": 6, "natural_ramp": 1, "noise_anneal": 3, "mixture_freeze": 7}
    records = []
    run = replace(CPU, on_epoch=records.append)
    model = fit("paper", run, epochs=16, patience=4, warmup_steps=5, natural_rate=0.05, **stages)
    assert records[5]["validation"] > records[0]["validation"]
    assert len(records) > 10
    assert row_rmse(model.predict(TEST.params)) < 0.5 * row_rmse(TRAIN.spectra.mean(axis=0))


@torch.no_grad()
def test_batches_favour_some_energies_and_still_estimate_the_whole_window():
    trainer, rng = Trainer(Config(**SMALL), TRAIN, VALIDATION, CPU), np.random.default_rng(0)
    covariance, rows = Covariance(trainer.gp), torch.arange(20)
    draws = [trainer.draw_energies(rng) for _ in range(400)]
    counts = torch.cat(draws).bincount()
    assert counts.max() > 5 * counts.min() > 0
    batches = [trainer._batch_moments(covariance, rows, columns) for columns in draws]
    whole = moments(covariance, trainer.x[rows], trainer.omega, trainer.y[rows])
    for estimates, exact in zip(zip(*batches, strict=True), whole, strict=True):
        assert (torch.stack(estimates).mean(dim=0) - exact).norm() < 0.08 * exact.norm()


@pytest.mark.parametrize("n_axes", [1, 12])
def test_any_parameters_on_any_scale_and_energy_axis(n_axes):
    u = np.random.default_rng(0).uniform(-1, 1, (400, n_axes))
    unit, omega = np.geomspace(1e-12, 1e7, n_axes), np.linspace(-2, 3, 21) ** 3 / 9
    spectra = 1e-6 / ((omega - u.sum(axis=1, keepdims=True) / n_axes) ** 2 + 1)
    data = Dataset.from_arrays(unit * (1e3 + u), spectra, 84 + 1e-4 * omega)
    model, test = surrogate.fit(data, "dkl-svgp", **SMALL, epochs=50), data.split().test
    mean, std = model.predict(test.params, return_std=True)
    assert np.std(mean - test.spectra) < 0.2 * test.spectra.std(axis=0).mean()
    assert np.mean(np.abs(mean - test.spectra) < 1.96 * std) > 0.9


def test_a_fixed_parameter_and_an_empty_part_of_the_window():
    data = moving_peaks(120, 3)
    data.params[:, 2], data.spectra[:, :5] = 0.4, 0
    model = surrogate.create("dkl-svgp", **SMALL, epochs=2).fit(data, run=CPU)
    mean, std = model.predict([0.1, 0.1, 0.4], return_std=True)
    assert mean[:5].max() < 1e-6 < 0.1 < mean.max()
    assert np.isfinite(std).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inducing": 0}, "inducing"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"precision": "float16"}, "float32 or float64"),
        ({"natural_rate": 2.0}, "at most 1"),
        ({"natural_delay": 30, "epochs": 30}, "learn nothing"),
        ({"noise_floor": 1.0}, "ceiling"),
        ({"inducing": 9000}, "hold 8,200"),
        ({"width": 10**7}, "GB of memory"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit(**options)
