"""What an instrument records of a spectrum, and the derivatives of that by every parameter.

With ω = ±(E − offset − shift)/t the hole's energy in units of t, and B the broadened spectrum,

    y(E) = intensity · exp[tilt · (E − centre)] · [B(ω) + shirley · ∫B dω] / t
           + background + slope · (E − centre) + foot · exp(−foot_slope · d − foot_bend · d²),

where d runs from 0 at the deep end of the data to 1 at the other. The four amplitudes are solved
for at every evaluation, so a descent moves only in the other entries (variable projection).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .broadening import Broadener
from .curve import Data
from .descent import Minima
from .limits import Limits
from .parameters import AMPLITUDES, OFFSET, Array, Mask, T
from .quadratic import damped_inverse, diagonal_size, minimise, times
from .sources import Source
from .stencil import Stencil, from_middle, stencil

_VALUES_AT_ONCE = 150_000  # of the spectra, so that the work stays near the processor's cache


@dataclass(frozen=True)
class Panel:
    """The model of one curve or cut, for N vectors, on K momenta (1 for a curve) and P energies.

    Attributes
    ----------
    basis : (N, K, amplitudes, P)
        What each amplitude multiplies; the first is the spectrum with its step.
    amplitudes, free : (N, K, amplitudes)
        Their best values, and which are not at a limit.
    slopes : (N, K, places, P)
        The derivatives by the entries `places`; those by the amplitudes follow at `linear`.
    step : (N, K, P)
        The Shirley step at unit intensity.
    """

    basis: Array
    amplitudes: Array
    free: Mask
    slopes: Array
    step: Array
    places: list[int]
    linear: list[int]

    @property
    def values(self) -> Array:
        return (self.amplitudes[..., None, :] @ self.basis)[..., 0, :]

    @property
    def background(self) -> Array:
        return self.values - self.amplitudes[..., :1] * (self.basis[:, :, 0] - self.step)


class Forward:
    """The curves or cuts that parameter vectors (N, entries) predict."""

    def __init__(
        self, source: Source, curves: Sequence[Data], limits: Limits, rungs: bool = False
    ) -> None:
        self.source, self.curves, self.limits, self.rungs = source, curves, limits, rungs
        self.points = sum(int(curve.used.sum()) for curve in curves)
        self._layout, self._broadener = limits.layout, Broadener(source, rungs)

    def on(self, curves: Sequence[Data]) -> Forward:
        """Return the same model of other data."""
        return Forward(self.source, curves, self.limits, self.rungs)

    def using(self, source: Source) -> Forward:
        return Forward(source, self.curves, self.limits, self.rungs)

    def shifted(self, changes: list[Array]) -> Forward:
        pairs = zip(self.curves, changes, strict=True)
        return self.on([replace(c, intensity=c.intensity + change) for c, change in pairs])

    def fits(self, x: Array) -> list[Array]:
        """Return the prediction of one vector for each curve, in that curve's shape."""
        pairs = zip(self.panels(x[None], slopes=False), self.curves, strict=True)
        return [panel.values.reshape(curve.intensity.shape) for panel, curve in pairs]

    def measure(self, x: Array, *, amplitudes: bool = False) -> Minima:
        """Return χ² and its derivatives, with the amplitudes at their best.

        With `amplitudes`, those of curves count as entries like any other, as intervals need.
        """
        size = x.shape[1]
        result = Minima(x.copy(), np.zeros(len(x)), np.zeros_like(x), np.zeros((*x.shape, size)))
        rows = sum(len(np.atleast_2d(curve.intensity)) for curve in self.curves)
        batch = 1 + _VALUES_AT_ONCE // (4 * rows * len(self.source.omega))
        for start in range(0, len(x), batch):
            part = result[start : start + batch]
            for panel, curve in zip(self.panels(part.x), self.curves, strict=True):
                _add(part, panel, curve, amplitudes and curve.line is None)
        if "k_offset" in self._layout.optional:
            self._bend_sideways(result)
        return result

    def _bend_sideways(self, at: Minima) -> None:
        """On a mirror line JᵀWJ has no curvature across the cut, and a step would overshoot.

        The second derivative by a sideways move is twice the first by the variance.
        """
        for i, cut in enumerate(self.curves):
            bend = (-2 * at.gradient[:, self._layout.places["k_spread", i]]).clip(0)
            for kind, move in (("k_offset", 1), ("k_angle", np.radians(from_middle(cut)))):
                place = self._layout.places[kind, i]
                at.curvature[:, place, place] += bend * np.mean(move**2)

    def panels(self, x: Array, *, slopes: bool = True) -> Iterator[Panel]:
        """Yield the model of each curve or cut."""
        values = x[:, list(self._layout.terms.values())]
        stencils = [
            None if curve.k is None else stencil(curve, self._layout, x, i)
            for i, curve in enumerate(self.curves)
        ]
        nodes = [each.nodes for each in stencils if each]
        k = np.hstack(nodes) if nodes else None
        spectra = (
            self.source.with_slopes(values, k)
            if slopes
            else self.source.spectra(values, k)[:, None]
        )
        ends = np.cumsum([each.shape[1] for each in nodes])
        parts = [spectra] if k is None else np.split(spectra, ends[:-1], axis=2)
        for i, (part, pooled) in enumerate(zip(parts, stencils, strict=True)):
            yield self._panel(x, i, *self._mixed(x, part, pooled), slopes)

    def _mixed(
        self, x: Array, spectra: Array, pooled: Stencil | None
    ) -> tuple[Array, dict[str, Array]]:
        """Return a panel's own spectra (N, rows, K, ·), and the derivatives that this adds."""
        if pooled:
            at_nodes = spectra.reshape(len(x), -1, *pooled.weights.shape[1:], spectra.shape[-1])
            pool = partial(np.einsum, "nsk,nrskw->nrkw")
            by = {kind: pool(weights, at_nodes[:, :1]) for kind, weights in pooled.by.items()}
            return pool(pooled.weights, at_nodes), by
        if self._layout.find("tip") is None:
            return spectra, {}
        plain, by_tip = spectra[:, :, :1], np.diff(spectra, axis=2)
        tip = self._layout.take(x, "tip")[:, None, None, None]
        return plain + tip * by_tip, {"tip": by_tip[:, :1]}

    def _shapes(
        self, x: Array, i: int, spectra: Array, added: dict[str, Array], slopes: bool
    ) -> tuple[Array, Array, dict]:
        """Return the spectrum with its step at unit intensity, the step, and the derivatives."""
        curve, layout, broadener = self.curves[i], self._layout, self._broadener
        own = {p: d for kind, d in added.items() if slopes and (p := layout.find(kind, i))}
        kernel = broadener.kernel(layout, x, curve.blur)
        terms, by_widths = kernel.factor.shape[1], kernel.by if slopes else {}
        rows = broadener.transform(np.hstack([spectra, *own.values()]))[..., :terms]
        rows = rows * kernel.factor[:, None, None]
        first = rows[:, :1]
        rows = np.hstack([rows, *(first * by[:, None, None] for by in by_widths.values())])
        by_omega = first * (1j * broadener.time[:terms])

        t, shift = x[:, [T]], layout.take(x, "shift", i)[:, None]
        from_offset = curve.sign * (curve.energy - x[:, [OFFSET]]) / t
        omega = from_offset - curve.sign * shift
        shirley = layout.take(x, "shirley", i)[:, None, None, None]
        if layout.find("shirley", i) is None:
            values = broadener.evaluate(np.hstack([rows, by_omega]), omega)
            by_shirley = np.zeros_like(values[:, 0])
        else:
            integrals, ramp = broadener.integral(rows), broadener.ramp(omega)[:, None, None]
            parts = [rows + shirley * integrals, by_omega + shirley * first, integrals[:, :1]]
            values = broadener.evaluate(np.hstack(parts), omega)
            by_shirley, values = values[:, -1] + (first[..., :1].real * ramp)[:, 0], values[:, :-1]
            values[:, :-1] += shirley * rows[..., :1].real * ramp

        t = t[..., None]
        gain = self._tilt(x, "tilt", i)
        values, by_shirley = values.swapaxes(0, 1) * gain / t, by_shirley * gain / t
        if not slopes:
            return values[0], shirley[:, 0] * by_shirley, {}
        by = dict(zip([*layout.terms.values(), *own, *by_widths], values[1:-1], strict=True))
        by[T] = by[T] - (values[0] + from_offset[:, None] * values[-1]) / t
        by[OFFSET] = -curve.sign * values[-1] / t
        added = {"shirley": by_shirley, "shift": -curve.sign * values[-1]}
        added["tilt"] = curve.from_centre * values[0]
        by |= {p: d for kind, d in added.items() if (p := layout.find(kind, i))}
        return values[0], shirley[:, 0] * by_shirley, by

    def _tilt(self, x: Array, kind: str, i: int) -> Array:
        return np.exp(self._layout.take(x, kind, i)[:, None, None] * self.curves[i].from_centre)

    def _panel(
        self, x: Array, i: int, spectra: Array, added: dict[str, Array], slopes: bool
    ) -> Panel:
        curve, layout = self.curves[i], self._layout
        shape, step, by = self._shapes(x, i, spectra, added, slopes)
        columns = [shape, self._tilt(x, "tilt_background", i), curve.from_centre]
        if place := layout.find("foot_slope", i):
            d = curve.depth
            columns.append(np.exp(-x[:, [place]] * d - x[:, [place + 1]] * d**2)[:, None])
        basis = np.stack(np.broadcast_arrays(*columns), axis=2)
        linear = [layout.places[kind, i] for kind in AMPLITUDES[: len(columns)]]
        amplitudes, free = _best_amplitudes(basis, curve, *self.limits.direct[:, linear])
        by = {place: amplitudes[..., :1] * d for place, d in by.items()}
        if place and slopes:
            foot = amplitudes[..., -1:] * columns[-1]
            by |= {place: -d * foot, place + 1: -(d**2) * foot}
        if slopes and (place := layout.find("tilt_background", i)):
            by[place] = amplitudes[..., 1:2] * columns[1] * curve.from_centre
        stacked = np.stack(list(by.values()), axis=2) if by else basis[:, :, :0]
        return Panel(basis, amplitudes, free, stacked, step, list(by), linear)


def _best_amplitudes(basis: Array, curve: Data, low: Array, high: Array) -> tuple[Array, Mask]:
    shape, count = basis.shape[:-1], basis.shape[2]
    if (low == high).all():
        return np.broadcast_to(low, shape), np.zeros(shape, bool)
    weighted = basis * curve.weight[..., None, :]
    gram = (weighted @ weighted.mT).reshape(-1, count, count)
    size = diagonal_size(gram)
    gram = gram / (size[:, :, None] * size[:, None, :]) + 1e-12 * np.eye(count)
    overlap = times(weighted, curve.intensity * curve.weight).reshape(-1, count) / size
    best = minimise(gram, overlap, low * size, high * size)
    at_low, at_high = best == low * size, best == high * size
    amplitudes = np.where(at_low, low, np.where(at_high, high, best / size))
    return amplitudes.reshape(shape), ~(at_low | at_high).reshape(shape)


def _add(total: Minima, panel: Panel, curve: Data, amplitudes: bool) -> None:
    """Add one panel's χ² and its derivatives to `total`."""
    weight, places = curve.weight[..., None, :], panel.places
    residuals = (curve.intensity - panel.values) * curve.weight
    slopes, basis = panel.slopes * weight, panel.basis * weight
    if curve.line is None:
        total.x[:, panel.linear] = panel.amplitudes[:, 0]
    if amplitudes:
        slopes, places = np.concatenate([slopes, basis], axis=2), places + panel.linear
    else:
        basis *= panel.free[..., None]
        slopes -= slopes @ basis.mT @ damped_inverse(basis @ basis.mT, 1e-12) @ basis
    total.chi2[:] += (residuals**2).sum(axis=(1, 2))
    total.gradient[:, places] += times(slopes, residuals).sum(axis=1)
    total.curvature[:, np.c_[places], places] += (slopes @ slopes.mT).sum(axis=1)
