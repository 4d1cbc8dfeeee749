"""Points files go by name. How tables are read is tested with the tables."""

import pytest

import scba


@pytest.fixture
def read(tmp_path):
    def read(text, *arguments):
        (tmp_path / "p.csv").write_text(text, encoding="utf-8")
        return scba.read_points(tmp_path / "p.csv", *arguments)

    return read


def test_every_column_that_names_a_parameter_is_read(read):
    design = read("Three-Site,Ω (t),J′,J,note,tpp,g/t,tp\n1,0.2,0.01,0.4,7,0.2,0.1,-0.3\n")
    assert dict(zip(design.names, design.params[0], strict=True)) == {
        **{"tp": -0.3, "tpp": 0.2, "J": 0.4, "Jp": 0.01},
        **{"three_site": 1, "phonon_coupling": 0.1, "phonon_energy": 0.2},
    }
    assert design.names[:3] == ("tp", "tpp", "J")


def test_a_model_reads_its_own_names_without_the_hamiltonians_rules(read):
    design = read("T (K),t,J,Jp\n300,2,-1,0.1\n", ["t", "T", "J"], {"Jp": 0, "Jc": 0})
    assert (design.names, design.params.tolist()) == (("t", "T", "J", "Jp"), [[2, 300, -1, 0.1]])


@pytest.mark.parametrize("column", ["Jp (K)", "Jp/K", "Jp [meV]", "Jp_eV", "Jp/J", "ising (%)"])
def test_foreign_units_are_refused(read, column):
    with pytest.raises(scba.InputError, match="units of t, not|pure number"):
        read(f"tp,tpp,J,{column}\n0,0,1,0.01\n")
