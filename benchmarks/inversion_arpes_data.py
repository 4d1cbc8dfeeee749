"""Simulated photoemission of an undoped cuprate. It shares only the solver with the fit.

Spectra are solved at their true η with a finer step. The phonon ladder and the instrument are
direct sums, the step is a cumulative sum, the deeper band is a whole Gaussian, and tilts are
straight lines. Energies are in eV on the binding axis, and momenta in units of π.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import linalg, signal, stats
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline

import scba

MAIN = ("t", "tp", "tpp", "J")
LATTICE = 3.87
LINES = {"G,M": ((0, 0), (1, 1)), "S,X": ((0.5, 0.5), (1, 0))}
_STEP = 0.002
_FINE = np.arange(-1.4, 2.6, _STEP)


@dataclass(frozen=True)
class Sample:
    """`eta` is in units of t. The ladder has `phonons` of energy `mode`; `g` is Holstein's."""

    t: float
    tp: float
    tpp: float
    J: float
    eta: float
    resolution: float
    phonons: float
    mode: float
    g: float = 0.0
    offset: float = 0.0
    Jc: float = 0.0
    Zc: float = 1.0

    def solved(self, k, mesh=128):
        """Return the electron's DOS and A at the momenta `k`, as a spline of the energy."""
        settings = scba.Settings(mesh, mesh, self.eta, self.eta, -10, 7, 1001, 1.5, "electron")
        energies = {"tp": self.tp, "tpp": self.tpp, "J": self.J, "Jc": self.Jc}
        if self.g:
            energies |= {"phonon_coupling": self.g, "phonon_energy": self.mode}
        ratios = {name: e / self.t for name, e in energies.items()}
        result = scba.spectra(ratios | {"Zc": self.Zc}, settings, k)
        return self.t * result.omega, result.dos[0], result.spectral_function[0]

    def broadened(self, energy, values):
        """Return `values` on the fine grid, under the ladder and the instrument."""
        spline = CubicSpline(self.offset + energy, values / self.t, axis=-1, extrapolate=False)
        lag, n = _STEP * np.arange(-500, 501), np.arange(60)
        rungs = stats.norm.pdf(
            lag[:, None], (n - self.phonons) * self.mode, self.resolution / 2.355
        )
        kernel = np.atleast_2d(_STEP * rungs @ stats.poisson.pmf(n, self.phonons))
        return signal.fftconvolve(np.nan_to_num(np.atleast_2d(spline(_FINE))), kernel, "same", 1)

    def edcs(self, k, shares=None):
        """Return the EDCs at `k`, or the sums of them with `shares` (sums, momenta)."""
        energy, _, values = _solved(replace(self, phonons=0, offset=0), tuple(map(tuple, k)))
        return self.broadened(energy, values if shares is None else shares @ values)

    def dos(self, tip):
        """Return the DOS with a share `tip` of the form factor (cos kx − cos ky)²."""
        steps = np.column_stack(np.tril_indices(49, -1))
        k, edge = steps / 48, np.where(steps % 48 == 0, 0.5, 1).prod(axis=1)
        energy, dos, values = self.solved(k, mesh=96)
        form = edge * (np.cos(np.pi * k[:, 0]) - np.cos(np.pi * k[:, 1])) ** 2
        return self.broadened(energy, (1 - tip) * dos + tip * form @ values / form.sum())


_solved = lru_cache(64)(Sample.solved)


@dataclass(frozen=True)
class Scan:
    """One curve's or cut's own effects.

    A cut lies `aside` of its line, takes in a `slit` of this full width, and has a Gaussian of FWHM
    `k_blur` along it. It is `stretched` from its start, and `turned` by this slope.
    The deeper band lies `beyond` the window. A `matrix` element tilts the
    spectrum, and the analyser's `transmission` all that is recorded; both are per eV.
    """

    shift: float = 0.0
    k_shift: float = 0.0
    shirley: float = 0.0
    beyond: float = 0.3
    width: float = 0.2
    aside: float = 0.0
    slit: float = 0.0
    k_blur: float = 0.0
    matrix: float = 0.0
    transmission: float = 0.0
    stretched: float = 0.0
    turned: float = 0.0

    def rows(self, sample, line, distance, brightness, nodes):
        """Return a cut's EDCs. The blur favours the side on which the `brightness` is higher."""
        deviates, weights = np.polynomial.hermite_e.hermegauss(nodes)
        steps = deviates * self.k_blur / 2.355
        weights = weights * np.exp(np.outer(np.gradient(np.log(brightness), distance), steps))
        shares = linalg.block_diag(*weights / weights.sum(axis=1, keepdims=True))
        along = np.add.outer((1 + self.stretched) * distance + self.k_shift, steps).ravel()
        sides, parts = np.polynomial.legendre.leggauss(nodes // 2 + 1)
        aside = self.aside + self.turned * (along - along.mean())[:, None]
        k = np.vstack([momenta(line, along, aside + side * self.slit / 2) for side in sides])
        return sample.edcs(k, np.kron(parts / 2, shares))

    def basis(self, fine, energy):
        """Return the spectrum with its step, the foot and a constant: (momenta, 3, energies)."""
        fine = fine * (1 + self.matrix * _FINE)
        fine = fine + self.shirley * cumulative_trapezoid(fine, dx=_STEP, initial=0)
        spectrum = CubicSpline(_FINE + self.shift, fine, axis=-1)(energy)
        foot = np.exp(-0.5 * ((energy - energy.max() - self.beyond) / self.width) ** 2)
        parts = np.stack(np.broadcast_arrays(spectrum, foot / foot.max(), 1.0), axis=1)
        return parts * (1 + self.transmission * energy)


def draw_sample(rng, envelope=True, solver_phonon=False, **exchange):
    """Return a random cuprate whose peak at the node lies near zero."""
    t = rng.uniform(0.3, 0.45)
    tp, tpp = t * rng.uniform([-0.45, 0.1], [-0.15, 0.3])
    rest = rng.uniform([0.11, 0.05, 0.02, 4, 0.03], [0.16, 0.12, 0.04, 12, 0.05])
    sample = Sample(t, tp, tpp, *rest, **exchange)
    if solver_phonon:
        sample = replace(sample, mode=rng.uniform(0.04, 0.07), g=t * rng.uniform(0.4, 0.6))
    if solver_phonon or not envelope:
        sample = replace(sample, phonons=0)
    energy, _, (node,) = sample.solved([(0.5, 0.5)], mesh=32)
    return replace(sample, offset=rng.uniform(-0.05, 0.1) - energy[node[:600].argmax()])


def draw_scan(rng, shift=True, shirley=True, tilt=True):
    return Scan(
        rng.normal(0, 0.015) * shift,
        rng.normal(0, 0.01),
        rng.uniform(0.1, 0.6) * shirley,
        *rng.uniform([0.15, 0.15], [0.5, 0.3]),
        *rng.uniform([-0.05, 0.01, 0], [0.05, 0.05, 0.05 * LATTICE / np.pi]),
        *rng.uniform(-0.2, 0.2, 2) * tilt,
        *rng.uniform(-1, 1, 2) * [0.01, 0.03],
    )


def draw_amplitudes(rng, basis, counts, foot=True):
    """Return amplitudes (momenta, 3) that vary with the momentum, for `counts` at the peak."""
    along = np.linspace(0, 1, len(basis))[:, None]
    waves = 1 + rng.uniform(0, 0.5, 3) * np.sin(rng.uniform(2, 6, 3) * along + rng.uniform(0, 7, 3))
    spectrum = 1 / (waves[:, 0] * basis[:, 0].max(axis=1)).max()
    return counts * waves * [spectrum, rng.uniform(0.1, 0.7) * foot, rng.uniform(0.01, 0.05)]


def momenta(line, distance, aside=0.0):
    start, end = np.array(LINES[line], float)
    x, y = (end - start) / np.linalg.norm(end - start)
    return start + np.outer(distance, [x, y]) + aside * np.array([-y, x])


def peak_positions(sample, k):
    """Return the lowest maximum of each spectrum that stands out by 2% of the tallest."""
    positions = []
    for row in sample.edcs(k):
        i = signal.find_peaks(row, prominence=0.02 * row.max())[0][0]
        before, top, after = row[i - 1 : i + 2]
        positions.append(_FINE[i] + _STEP * (before - after) / (2 * (before - 2 * top + after)))
    return np.array(positions)


@dataclass(frozen=True)
class Pair:
    """A nodal cut and one along the zone boundary."""

    sample: Sample
    scans: tuple
    energy: np.ndarray
    distances: tuple
    amplitudes: tuple
    nodes: int = 5  # of the sum along the cut

    @classmethod
    def draw(cls, rng, solver_phonon=False, counts=1000, **exchange):
        sample = draw_sample(rng, True, solver_phonon, **exchange)
        scans = draw_scan(rng), draw_scan(rng)
        nodal = np.linspace(*rng.uniform([0.15, 1.0], [0.25, 1.1]), 21)
        boundary = np.linspace(*rng.uniform([-0.03, 0.67], [0.03, 0.73]), 17)
        even = np.ones((21, 3)), np.ones((17, 3))
        pair = cls(sample, scans, np.linspace(-0.5, 1, 151), (nodal, boundary), even)
        return replace(pair, amplitudes=[draw_amplitudes(rng, b, counts) for b in pair.bases()])

    def bases(self):
        parts = zip(LINES, self.scans, self.distances, self.amplitudes, strict=True)
        return [
            scan.basis(scan.rows(self.sample, line, distance, a[:, 0], self.nodes), self.energy)
            for line, scan, distance, a in parts
        ]

    def means(self):
        pairs = zip(self.amplitudes, self.bases(), strict=True)
        return [np.einsum("ka,kap->kp", *pair) for pair in pairs]

    def cramer_rao(self):
        """Return the bound on each of `MAIN`, with every effect and amplitude free.

        Only the zero of the energy is known: the two cuts' own shifts take the offset's place.
        """
        steps = dict.fromkeys([*MAIN, "mode"], 2e-4) | {"eta": 1e-3, "phonons": 0.02}
        pair, (first, second) = replace(self, nodes=3), self.scans  # three do for derivatives

        def changed(item, name, step=2e-3):
            return replace(item, **{name: getattr(item, name) + step})

        varied = [replace(pair, sample=changed(self.sample, *step)) for step in steps.items()]
        for name in vars(Scan()):
            varied.append(replace(pair, scans=(changed(first, name), second)))
            varied.append(replace(pair, scans=(first, changed(second, name))))
        mean = np.vstack(pair.means())
        slopes = np.stack([np.vstack(each.means()) - mean for each in varied], axis=2)
        root = np.sqrt(mean)[..., None]
        linear = np.linalg.qr(np.vstack(pair.bases()).mT / root)[0]
        slopes = slopes / root - linear @ (linear.mT @ (slopes / root))
        # On a mirror line `aside` and `slit` do the same, so their plain inverse may not exist.
        main, rest = np.split(np.vstack(slopes), [len(MAIN)], axis=1)
        main = main - rest @ np.linalg.lstsq(rest, main)[0]
        return (2e-4 * np.sqrt(np.diag(np.linalg.inv(main.T @ main)))).tolist()
