"""The fast passes over the history, against the plain sum."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from scba.solver.kernels import filters
from scba.solver.kernels.filters import BLOCK, GROUP
from scba.solver.kernels.simd import LANES

SITES, STEPS = 3 * 2 * GROUP, 200


@numba.njit
def filtered(taps, work, green, sums):
    fields = work.fields.reshape(BLOCK, SITES)
    for n in range(STEPS):
        wanted = n - n % BLOCK >= taps.last
        if n % BLOCK == 0:
            filters.sum_history(taps, work, n, wanted)
        if wanted:
            filters.sum_recent(taps, work, n)
        for site in range(SITES):
            sums[n, site], fields[n % BLOCK, site] = fields[n % BLOCK, site], green[n, site]
        filters.listen(work, n)


def laid_out(taps, first, last):
    floats = taps.view(np.float32).reshape(len(taps), -1, 2, LANES, 2)
    far = floats.transpose(1, 0, 4, 3, 2).copy().view(np.complex64).reshape(-1, len(taps), GROUP)
    return filters.Filters(taps[:BLOCK], far, np.zeros(SITES // 3, np.complex64), first, last)


@pytest.mark.parametrize(("first", "last"), [(1, 8), (2, 13), (7, 26), (8, 31), (11, 40)])
def test_the_filters_are_a_convolution_also_where_sites_fall_silent(first, last):
    rng = np.random.default_rng(last)
    taps, green = (
        rng.normal(size=(rows, 2 * SITES)).astype(np.float32).view(np.complex64)
        for rows in (last + 2, STEPS)
    )
    taps[:first] = taps[last + 1] = 0
    green[:, 0] = 1
    green[45:141, GROUP : 2 * GROUP] = 0  # for longer than the history
    green[60 : 60 + last, 2 * GROUP : 3 * GROUP] = 0
    green[:, 3 * GROUP : 4 * GROUP] *= 1e-6  # faint, but above the rounding
    green[:, 4 * GROUP :] *= 1e-9
    green[101, -1] = 1  # one site, at one step
    sums, laid = np.empty_like(green), laid_out(taps, first, last)
    filtered(laid, filters.workspace(laid, LANES), green, sums)

    plain = sum(taps[m] * np.roll(green.astype(complex), m, axis=0) for m in range(last + 1))
    sums, plain = sums[last + BLOCK :], plain[last + BLOCK :]
    assert_allclose(sums, plain, rtol=0, atol=5e-5)
    faint = slice(3 * GROUP, 4 * GROUP)
    assert_allclose(sums[:, faint], plain[:, faint], rtol=0, atol=5e-11)
    assert not sums[:, 4 * GROUP : 5 * GROUP].any()
