"""Designs: the right points, in a fixed order, in bounded memory."""

import itertools

import numpy as np
import pytest
from scipy.stats import chisquare, qmc

import scba


def as_set(design):
    return set(map(tuple, design.params.tolist()))


def test_the_default_grid_is_the_published_one():
    hops = [round(-0.5 + 0.02 * n, 2) for n in range(51)]
    exchanges = [round(0.2 + 0.016 * n, 3) for n in range(51)]
    expected = [[tp, tpp, J] for J, tpp, tp in itertools.product(exchanges, hops, hops)]
    assert scba.grid().params.tolist() == expected


def test_equal_ends_fix_a_parameter_without_repeating_points():
    design = scba.grid(3, scba.Box(tp=(0, 1), tpp=(0.1, 0.1), J=(0.4, 0.4)))
    assert design.params.tolist() == [[0, 0.1, 0.4], [0.5, 0.1, 0.4], [1, 0.1, 0.4]]


@pytest.mark.parametrize("n", [1, 2, 3, 4, 7, 41])
def test_a_whole_sample_is_the_grid(n):
    assert as_set(scba.sample(n**3, seed=n, n=n)) == as_set(scba.grid(n))


def test_a_sample_is_uniform_in_every_pair_of_parameters():
    params = scba.sample(20_000, n=1000).params
    for a, b in itertools.combinations(params.T, 2):
        assert chisquare(np.histogram2d(a, b, 10)[0].ravel()).pvalue > 1e-3


def test_a_sample_depends_on_its_seed_and_extends_a_smaller_one():
    small = scba.sample(50, seed=1)
    np.testing.assert_array_equal(small.params, scba.sample(500, seed=1).params[:50])
    assert len(as_set(small) & as_set(scba.sample(50, seed=2))) < 3


def test_a_huge_design_yields_its_first_points_without_making_the_rest():
    for design in (scba.grid(1000), scba.sample(10**9, n=10**6), scba.sobol(10**9)):
        assert len(design) == 10**9
        assert next(design.chunks()).nbytes < 10**7


def test_sobol_points_continue_across_chunks():
    unit = qmc.Sobol(3, rng=3).random_base2(17)[:70_000]
    expected = qmc.scale(unit, [-0.5, 0, 0.2], [0.5, 0.25, 1])
    np.testing.assert_allclose(scba.sobol(70_000, 3, scba.Box(tpp=(0, 0.25))).params, expected)


def test_further_parameters_follow_the_papers_or_are_fixed():
    box = scba.Box(ising=(0, 1), Zc=(1.2, 1.2), Jp=(0, 0.1), Jc=(0, 0), tp=(0, 0), tpp=(0, 0))
    design = scba.grid(2, box)
    assert (design.names, design.fixed) == (("tp", "tpp", "J", "Jp", "ising"), {"Zc": 1.2})
    expected = [[0, 0, J, Jp, i] for i, Jp, J in itertools.product([0, 1], [0, 0.1], [0.2, 1])]
    assert design.params.tolist() == expected
    assert (box.J, box.Zc) == ((0.2, 1), (1.2, 1.2))
    off = scba.Box(Jp=(0, 0))
    np.testing.assert_array_equal(scba.sobol(8, box=off).params, scba.sobol(8).params)


@pytest.mark.parametrize("count", [1, 2, 12])
def test_designs_take_any_names_and_scales(count):
    ranges = {f"x{n}": (-3e-16 * 100**n, -1e-16 * 100**n) for n in range(count)}
    box = scba.Box(**ranges)
    assert box == scba.Box.named(ranges)
    for design in (scba.grid(2, box), scba.sample(3, n=3, box=box), scba.sobol(9, box=box)):
        assert design.names == tuple(ranges) and len(as_set(design)) == len(design)
        assert ((box.ends[:, 0] <= design.params) & (design.params <= box.ends[:, 1])).all()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: scba.Box(J=0.4), "two numbers"),
        (lambda: scba.grid(51, scba.Box(Jp=(0, 0.1), ising=(0, 1))), "345,025,251.*--sobol"),
        (lambda: scba.sample(5, n=10**6, box=scba.Box(Jp=(0, 0.1))), "--sobol"),
        (lambda: scba.Box(tp=(np.nan, 1)), "range of tp"),
        (lambda: scba.Box(tpp=(1, 0)), "range of tpp"),
        (lambda: scba.grid(0), "from 1 to"),
        (lambda: scba.grid(1001), "1,000,000,000"),
        (lambda: scba.sample(28, n=3), "from 1 to 27"),
        (lambda: scba.sobol(4, seed=-1), "seed"),
        (lambda: scba.as_design([[1, 2]]), "shape"),
        (lambda: scba.as_design(np.empty((0, 3))), "shape"),
    ],
)
def test_impossible_designs_are_refused(make, cause):
    with pytest.raises(scba.InputError, match=cause):
        make()
