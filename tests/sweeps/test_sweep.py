"""The sweep in one process: results, resuming, refusals and the order of writes."""

import errno
import os
import signal
import threading
import time
from collections import Counter

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

import scba
from scba.results import BAND
from scba.support.threads import interrupt
from scba.sweeps import dispatch
from scba_cli.generate import main

SETTINGS = scba.preset("lorentzian", k_mesh=8, n_omega=41)
DESIGN = scba.sample(30)
K = [(0.5, 0.5), (0.3, 0.1)]
RESULTS = ("dos", "spectral_function", "qp_energy", "qp_weight", "qp_damping")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "spectra.h5"


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run scba-generate in an empty folder, keeping its process-wide settings out of pytest."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def assert_solved(store):
    stored = store.read()
    solved = scba.spectra(stored.params, SETTINGS, K)
    for name in RESULTS:
        np.testing.assert_array_equal(getattr(stored, name), getattr(solved, name))


def test_the_store_holds_the_solver_results_in_order(path):
    store = scba.generate(path, DESIGN, SETTINGS, K)
    np.testing.assert_array_equal(store.read().params, DESIGN.params)
    assert_solved(store)
    assert list(path.parent.iterdir()) == [path]


def test_a_resume_solves_only_the_missing_rows_while_a_reader_is_open(path, monkeypatch):
    scba.generate(path, DESIGN, SETTINGS, K)
    missing, solved, spectra = [0, 7, 8, 9, 15, 16, 29], [], scba.spectra
    with h5py.File(path, "r+") as file:
        for row in missing:
            file["done"][row], file["dos"][row] = False, 7
    monkeypatch.setattr(dispatch, "_MASK_ROWS", 8)
    monkeypatch.setattr(
        "scba.solver.batch.spectra",
        lambda p, *a, **kw: solved.extend(p.values) or spectra(p, *a, **kw),
    )
    with h5py.File(path):
        store = scba.generate(path, DESIGN, SETTINGS, K)
    np.testing.assert_array_equal(solved, DESIGN.params[missing])
    assert_solved(store)


def test_rows_are_synced_before_they_are_marked(path, monkeypatch):
    """After every single write, the rows marked done are among those that an fsync has covered."""
    original, fsync, synced, marked = os.write, os.fsync, set(), []

    def sync(descriptor):
        fsync(descriptor)
        if path.exists():
            with path.open("rb") as raw, h5py.File(raw) as file:
                synced.update(np.flatnonzero(np.isfinite(file["spectral_function"][:, -1, -1])))

    def write(*arguments):
        count = original(*arguments)
        if path.exists():
            marked.append(set(scba.open_store(path).rows))
            assert marked[-1] <= synced
        return count

    monkeypatch.setattr(os, "fsync", sync)
    monkeypatch.setattr(os, "write", write)
    scba.generate(path, DESIGN, SETTINGS, K)
    assert marked[0] == set() and marked[-1] == set(range(30))


@pytest.mark.parametrize("writes", [0, 4, 7, 9, 12, 13, 18])
def test_a_disk_that_fills_at_any_write_loses_nothing(path, monkeypatch, writes):
    original, allowed = os.write, iter(range(writes))

    def write(descriptor, data):
        if next(allowed, None) is None:
            original(descriptor, data[: len(data) // 2])
            raise OSError(errno.ENOSPC, "No space left on device")
        return original(descriptor, data)

    with monkeypatch.context() as patch, pytest.raises(scba.InputError, match="No space left"):
        patch.setattr(os, "write", write)
        scba.generate(path, DESIGN, SETTINGS, K)
    assert list(path.parent.iterdir()) in ([], [path])
    store = scba.generate(path, DESIGN, SETTINGS, K)
    assert store.done.all()
    assert_solved(store)


def test_a_failed_spectrum_is_not_stored_and_earlier_ones_are_kept(path, monkeypatch):
    spectra = scba.spectra

    def broken(*arguments, **keywords):
        result = spectra(*arguments, **keywords)
        result.dos[(result.params == DESIGN.params[20]).all(axis=1)] = np.nan
        return result

    monkeypatch.setattr("scba.solver.batch.spectra", broken)
    with pytest.raises(FloatingPointError, match="not finite"):
        scba.generate(path, DESIGN, SETTINGS, K)
    store = scba.open_store(path)
    assert store.done[:5].all() and not store.done[20:].any()
    with h5py.File(path) as file:
        assert all(np.isnan(file[name][20:]).all() for name in RESULTS)


@pytest.mark.parametrize(
    ("arguments", "difference"),
    [
        ((DESIGN, SETTINGS.updated(eta=0.2), K), "eta: 0.11 in the store, 0.2 now"),
        ((DESIGN, SETTINGS, None), r"k: \[\[0.5, 0.5\], \[0.3, 0.1\]\] in the store, \[\] now"),
        ((scba.sample(29), SETTINGS, K), "points: 30 in the store, 29 now"),
        ((scba.sample(30, seed=1), SETTINGS, K), r"(?s)row 0: .*seed 0.*seed 1"),
        ((DESIGN.params[[*range(28), 29, 28]], SETTINGS, K), "row 28: "),
    ],
)
def test_a_different_sweep_is_refused_with_the_difference(path, arguments, difference):
    before = scba.generate(path, DESIGN, SETTINGS, K).path.read_bytes()
    with pytest.raises(scba.InputError, match=difference):
        scba.generate(path, *arguments)
    assert path.read_bytes() == before


def test_a_repacked_store_reads_but_is_not_written(path):
    scba.generate(path, DESIGN, SETTINGS, K)
    with h5py.File(path, "r+") as file:
        file.create_dataset("dos", data=file.pop("dos")[:], compression="gzip")
    assert_solved(scba.open_store(path))
    with pytest.raises(scba.InputError, match="repacked"):
        scba.generate(path, DESIGN, SETTINGS, K)


def test_a_thousand_ranks_send_about_one_message_a_second_and_finish_together():
    class EmptyStore:
        size = 2_000_000

        def read(self, name, start, count):
            return np.zeros(min(count, self.size - start), bool)

    queue, messages = dispatch.Queue(EmptyStore(), 1000), 0
    last, rows = dict.fromkeys(range(1000)), Counter()
    while queue.remaining:
        rank = messages % 1000
        count = len(queue.take(last[rank]).params)
        last[rank] = dispatch.Result(0, {"dos": np.empty((count, 301), "f4")}, 0.02 * count)
        rows[rank], messages = rows[rank] + count, messages + 1
    seconds = 0.02 * EmptyStore.size / 1000
    assert rows.total() == EmptyStore.size and messages / 1000 < 1.5 * seconds
    assert 0.02 * max(rows.values()) < seconds + dispatch.BATCH_SECONDS


def test_the_command_keeps_the_order_of_a_points_file(command, tmp_path):
    (tmp_path / "p.csv").write_text("J;tp;tpp\n0,9;0,1;0\n0,3;-0,2;0,1\n0,9;0,1;0\n")
    result = command(
        "--points p.csv --preset lorentzian --k-mesh 8 --n-omega 41 --k 0.5,0.5 --k 0.3,0.1"
    )
    assert result.exit_code == 0 and "3 rows" in result.output
    store = scba.open_store("spectra.h5")
    assert store.read().params.tolist() == [[0.1, 0, 0.9], [-0.2, 0.1, 0.3], [0.1, 0, 0.9]]
    assert_solved(store)


def test_a_dry_run_writes_nothing_and_knows_the_size(command, tmp_path, path):
    result = command("--dry-run")
    assert "132,651" in result.output and "Time" in result.output and "Memory" in result.output
    assert not list(tmp_path.iterdir())
    planned = scba.plan(path, scba.sample(400), SETTINGS, K).file_bytes
    scba.generate(path, scba.sample(400), SETTINGS, K)
    assert 0 <= planned - path.stat().st_size < 2**15


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--tp nan 1", "range of tp"),
        ("--J 0 1", "J must be positive"),
        ("--sobol 2 --ising 0 1.001", "at most 1"),
        ("--sobol 64 --Jp 0 0.5", "unstable"),
        ("--sobol 4 --phonon-coupling 0 1", "needs a phonon_energy"),
        ("--Jp 0 0.01 --ising 0 1", "--sobol"),
        ("--points bad.csv --three-site 0 1", "--three-site cannot be used"),
        ("--eta nan", "eta must be positive"),
        ("--k nan,0", "finite"),
        ("--k-mesh 15", "even number"),
        ("--k-mesh 48 --q-mesh 32", "must divide"),
        ("--points empty.csv", "is empty"),
        ("--points bad.csv", "line 3: 'x' is not a number"),
        ("--points absent.csv", "does not exist"),
        ("--grid 1000 --n-omega 100001", "of disk"),
        ("--sample 9 --grid 2", "from 1 to 8"),
        ("--points bad.csv --grid 3", "--grid cannot be used with --points"),
        ("--sobol 4 --sample 4", "--sample cannot be used with --sobol"),
        ("--seed 1", "--seed cannot be used"),
        ("-o bad.csv", "not a store"),
        ("-o absent/s.h5", "does not exist"),
    ],
)
def test_bad_requests_are_refused_before_any_work(command, tmp_path, monkeypatch, line, cause):
    files = {"empty.csv": "", "bad.csv": "tp,tpp,J\n0,0,1\n0,x,1\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.delattr("scba.solver.batch.spectra")
    result = command(line)
    assert result.exit_code == 1 and cause in result.output
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == files


@pytest.mark.parametrize("design", [scba.sample, scba.sobol])
def test_a_grown_store_equals_one_made_whole_wherever_it_was_stopped(path, monkeypatch, design):
    whole = scba.generate(path.with_name("whole.h5"), design(12), SETTINGS, K).path.read_bytes()
    small = scba.generate(path, design(5), SETTINGS, K).path.read_bytes()
    original = os.write
    for writes in (0, 8, 12, 16, 20):
        path.write_bytes(small)
        allowed = iter(range(writes))

        def write(*arguments, allowed=allowed):
            if next(allowed, None) is None:
                raise KeyboardInterrupt
            return original(*arguments)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(os, "write", write)
            scba.generate(path, design(12), SETTINGS, K)
        assert scba.plan(path, design(12), SETTINGS, K).done >= 5
        assert scba.generate(path, design(12), SETTINGS, K).path.read_bytes() == whole


def test_further_terms_the_particle_and_the_band_reach_the_solver_and_the_store(command, path):
    line = "--preset lorentzian --k-mesh 8 --n-omega 41 --sobol 3 --Jp 0 0.02 --k 0.5,0.5"
    options = {"--three-site 1 1": "fixed", "--particle electron": "particle", "--band": "band"}
    result = command(" ".join([line, *options]))
    assert result.exit_code == 0 and "the electron, with a Lorentzian" in result.output
    stored = scba.open_store(path).read()
    assert (stored.names, stored.fixed) == (("tp", "tpp", "J", "Jp"), {"three_site": 1})
    named = dict(zip(stored.names, stored.params.T, strict=True), three_site=1)
    solved = scba.spectra(named, SETTINGS.updated(particle="electron"), K[:1], band=True)
    for name in RESULTS:
        np.testing.assert_array_equal(getattr(stored, name), getattr(solved, name))
    assert tuple(stored.band) == BAND
    np.testing.assert_equal(dict(stored.band), dict(solved.band))
    for option, difference in options.items():
        result = command(" ".join([line, *options.keys() - {option}]))
        assert result.exit_code == 1 and f"\n  {difference}: " in result.output


def test_a_sweep_refuses_parameters_that_are_not_the_hamiltonians(path):
    with pytest.raises(scba.InputError, match="a sweep's parameters are.*got Jq"):
        scba.generate(path, scba.grid(2, scba.Box(Jq=(0, 1))))


def test_an_interrupt_also_ends_the_batch_in_hand(path, monkeypatch):
    ended = threading.Event()

    def endless(*arguments, **keywords):
        try:
            interrupt(threading.main_thread().ident)
            for _ in range(6000):
                time.sleep(0.01)
        except KeyboardInterrupt:
            ended.set()
            raise

    monkeypatch.setattr("scba.solver.batch.spectra", endless)
    with pytest.raises(KeyboardInterrupt):
        scba.generate(path, DESIGN, SETTINGS, K)
    assert ended.wait(30)
