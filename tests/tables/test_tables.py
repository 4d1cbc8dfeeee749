"""The table reader: one curve in many spellings, blocks, and files that must be refused."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scba

ENERGY = [-0.5, -0.25, 0.0, 0.25, 0.5]
COUNTS = [12.5, 1046.25, 830.0, 7.0, 0.125]


def rows(separator=",", start="", end="", energy=ENERGY):
    pairs = zip(energy, COUNTS, strict=True)
    return "".join(f"{start}{x}{separator}{y}{end}\n" for x, y in pairs)


def interrupted(text, line, after=3):
    lines = text.splitlines()
    return "\n".join([*lines[:after], line, *lines[after:]])


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "table.txt"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


CSV = "energy,counts\n" + rows()
NAMED = {
    "plain": CSV,
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "capitals and spaces": "ENERGY , Counts \n" + rows(" , "),
    "semicolons": CSV.replace(",", ";"),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CSV.replace(",", "\t").replace(".", ","),
    "decimal commas and spaces": CSV.replace(",", " ").replace(".", ","),
    "quoted decimal commas": "energy,counts\n" + rows('","', '"', '"').replace(".", ","),
    "thousands": CSV.replace("1046.25", '"1,046.25"'),
    "thousands points": CSV.replace(",", ";").replace(".", ",").replace("1046", "1.046"),
    "aligned": "  energy (eV)   counts\n" + rows(" \t  ", " "),
    "numpy header": "# energy counts\n" + rows(" "),
    "labelled header": "# Region: VB\n# ColumnLabels:   energy counts\n#\n" + rows("  "),
    "title": "Run 12, 20 K\n,\n" + CSV,
    "excel hint": "sep=;\n" + CSV.replace(",", ";"),
    "units, then comments": "energy\tcounts\neV\ta.u.\ncalibrated\tsample B\n" + rows("\t"),
    "unit as a setting": "Sample\tAg\nScale\teV\nenergy\tcounts\n" + rows("\t"),
    "padded setting": "Name=cut" + "\0" * 20 + "\n" + CSV,
    "dashes for units": "name,energy,counts\n,-,-\n" + rows(start="a,"),
    "units row": "energy,counts\neV,a.u.\n" + rows(),
    "instrument": "Date\t04.08.2015\t\nX (m)\t-19E-9\t\n\n[DATA]\nenergy\tcounts\n" + rows("\t"),
    "axis in the header": "[Region]\nscale=5 4 3 2 1\n\nenergy counts\n" + rows(" "),
    "empty row": interrupted(CSV, ""),
    "row of separators": interrupted(CSV, ",") + "\n,\n,\n",
    "remark": interrupted(CSV, "# beam refilled", after=4),
    "row commented out": interrupted(CSV, "#-0.3,5", after=1),
    "closing comments": "energy counts\n" + rows(" ", end="  # fine"),
    "trailing separator": CSV.replace("\n", ",\n"),
    "labels": "name,energy,counts\n" + rows(start='"La 2, x",'),
    "line break in a cell": "energy,counts,note\n" + rows(end=',"two\nlines"'),
    "index column": ",energy,counts\n" + rows(start="0,"),
    "total": "name,energy,counts\n" + rows(start="a,") + "Total,0,1895.875\n",
    "code fence": f"```csv\n{CSV}```\n",
    "typographic minus": CSV.replace("-", "−"),
    "fortran": "energy counts\n" + rows("D+00 "),
    "latin-1 title": "Sample at 20 °C\n".encode("latin-1") + CSV.encode(),
}


@pytest.mark.parametrize("name", NAMED)
def test_every_spelling_gives_the_same_curve(saved, name):
    table = scba.read_table(saved(NAMED[name]))
    assert table.column("energy").tolist() == ENERGY
    assert table.column("counts").tolist() == COUNTS


@pytest.mark.parametrize("above", ["", "[Data 1]\n", "Size 5 2\n", "5\n"])
def test_columns_without_names_go_by_number(saved, above):
    table = scba.read_table(saved(above + rows(" ")))
    assert table.names == ("", "")
    assert (table.column(1).tolist(), table.column("2").tolist()) == (ENERGY, COUNTS)


def test_it_says_what_it_read(saved):
    table = scba.read_table(saved("title\n\nBE/eV;I (A)\n" + rows(";").replace(".", ",")))
    assert "5 rows (lines 4 to 8), separated by semicolons, with decimal commas" in table.summary
    assert "1 'BE/eV', 2 'I (A)'" in table.summary
    assert (table.unit(1), table.unit("i"), table.label("be")) == ("eV", "A", "column 1 (BE/eV)")


def test_a_header_may_hold_numbers(saved):
    table = scba.read_table(saved("energy,10,20\n" + rows(end=",1")))
    assert table.names == ("energy", "10", "20")
    assert table.column("10").tolist() == COUNTS


@pytest.mark.parametrize(("header", "end"), [("0,1", ""), (",-5,5", ",1"), ("nan,-5,5", ",1")])
def test_a_header_of_numbers_alone_is_no_row(saved, header, end):
    table = scba.read_table(saved(f"{header}\n" + rows(end=end)))
    assert (table.names, table.column(2).tolist()) == (tuple(header.split(",")), COUNTS)


DAMAGED = [
    "-1/3,1/5,2/5",
    "√2/4,1/5,2/5",
    "0.1 0.2 0.3",
    "0.1;0.2;0.3",
    "0,1\t0,2\t0,3",
    "(0.1, 0.2, 0.3)",
    "0.1eV,0.2eV,0.3eV",
    '"0.1,0.2,0.3"',
]


@pytest.mark.parametrize("line", DAMAGED)
@pytest.mark.parametrize("gap", ["", "\n", "# more\n"])
@pytest.mark.parametrize("place", [0, 6, 12])
@pytest.mark.parametrize("header", ["tp,tpp,J\n", ""])
def test_a_line_that_looks_like_data_is_never_skipped(saved, line, gap, place, header):
    lines = [f"0.{n},0.2,0.4\n" for n in range(12)]
    lines.insert(place, f"{gap}{line}\n{gap}")
    number = len(header[:1]) + place + gap.count("\n") + 1
    for curves in (True, False):
        with pytest.raises(scba.InputError, match=rf"line {number}\b"):
            for table in scba.read_tables(saved(header + "".join(lines)), curves=curves):
                table.column(1), table.column(2), table.column(3)


def test_numbers_below_a_line_of_text_are_another_block(saved):
    with pytest.raises(scba.InputError, match="2 blocks"):
        scba.read_table(saved(CSV + "more\n1,2,3\n"))


@pytest.mark.parametrize("line", ["pi/4,1/5,2/5", "0.1 0.2 0.3"])
def test_no_point_is_skipped_at_either_end(saved, line):
    rows = "0,0,1\n" * 9
    for text, number in ((f"{line}\n{rows}", 2), (f"{rows}{line}", 11)):
        with pytest.raises(scba.InputError, match=f"line {number}:"):
            scba.read_points(saved(f"tp,tpp,J\n{text}"))


def test_a_line_between_the_header_and_the_points_is_named(saved):
    (table,) = scba.read_tables(saved("tp,tpp,J\npi/4,pi/5,sqrt(2)\n0,0,1\n"))
    assert "line 2 'pi/4" in replace(table, names=table.other_names[0]).summary


def test_other_lines_with_digits_are_named(saved):
    table = scba.read_table(saved(f"Run 12\n# 20 K\n{CSV}Total,1895\nx=1, y=2\nEnd\n"))
    assert table.summary.endswith("out: line 1 'Run 12', line 9 'Total,1895', line 10 'x=1, y=2'")
    assert "left out" not in scba.read_table(saved("Title\nx1,x2\n" + rows())).summary


def test_a_numeric_label_does_not_hide_the_rows_above_it(saved):
    table = scba.read_table(saved("name,x,y\na,1,2\nb,3,4\n7,5,6\n"))
    assert table.column("x").tolist() == [1, 3, 5]


@pytest.mark.parametrize("missing", ["", "NaN", "n/a", "#DIV/0!", "-"])
@pytest.mark.parametrize(("cell", "column"), [("-0.5", 0), ("830.0", 1)])
def test_missing_values_are_nan_and_keep_their_row(saved, missing, cell, column):
    table = scba.read_table(saved(CSV.replace(cell, missing)))
    expected = np.column_stack([ENERGY, COUNTS])
    expected[expected[:, column] == float(cell), column] = np.nan
    np.testing.assert_array_equal(table.values, expected)


@pytest.mark.parametrize(
    ("gap", "energy"),
    [
        ("energy,counts\n", [1, 2, 3, 4, 5]),
        ("# energy,counts\n", [0.75, 1.0, 1.25, 1.5, 1.75]),
        ("# Region: B\n# Pass energy: 20\n", [0.75, 1.0, 1.25, 1.5, 1.75]),
        ("\n", ENERGY),
        ("\n\n", [10.0, 10.25, 10.5, 10.75, 11.0]),
        ("# back again\n", ENERGY[::-1]),
    ],
)
def test_blocks_are_never_merged(saved, gap, energy):
    path = saved(CSV + gap + rows(energy=energy))
    with pytest.raises(scba.InputError, match=r"2 blocks.*block 1, 5 rows.*block 2, 5 rows"):
        scba.read_table(path)
    assert scba.read_table(path, 1).column(1).tolist() == ENERGY
    assert scba.read_table(path, 2).column(1).tolist() == energy
    with pytest.raises(scba.InputError, match="no block 3"):
        scba.read_table(path, 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("energy,counts\n", "no rows of numbers"),
        ("1\n2\n3\n", "two or more columns"),
        (CSV.encode("utf-16"), "not UTF-8"),
        (CSV.encode("utf-16-be"), "not UTF-8"),
        ("IGOR\r\nWAVES a b\r\nBEGIN\r\n" + rows(" "), "Igor text file"),
        ("VAMAS Surface Chemical Analysis Standard Data Transfer Format\n1 2\n", "VAMAS.*export"),
        (b"\x89HDF\r\n\x1a\n\0\0", "HDF5 or netCDF.*to_csv"),
        (b"PK\3\4\n1,2\n", "Excel.*as CSV"),
        (bytes(range(256)) + b"\n1,2\n", "binary file"),
        ("0,1\n0.1,5\n0.2,7\n", "a point or the header that pandas"),
        pytest.param("1.5," * 10**5, "line 1 has 400,000 characters", id="one long line"),
        (CSV.replace("830.0", "about 830"), "line 4: 'about 830' is not a number"),
        (CSV.replace("-0.5", "(0.5)"), "line 2: '.0.5.' is not a number"),
        (rows().replace("-0.5", "about -0.5"), "line 1: 'about -0.5' is not a number"),
        (CSV.replace(".", ","), "4 values under 2 names"),
        ("0.5;1.5\n1.5;2,5\n", "line 2: '2,5' lacks the decimal mark '.'"),
        ("1\t1,234\n2\t5,678\n", "decimals or thousands"),
        ("1 2 3\n4 5 6\n7 9\n1 2 3\n", "line 3: 2 values, where other rows have 3"),
        (CSV.replace("830.0", "1,830.0"), "line 4: 3 values"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(saved, text, cause):
    with pytest.raises(scba.InputError, match=cause):
        table = scba.read_table(saved(text))
        table.column(1), table.column(2)


@pytest.mark.parametrize(("key", "cause"), [("z", "no column"), (0, "no column"), ("y", "several")])
def test_a_wrong_column_is_refused_with_the_choices(saved, key, cause):
    with pytest.raises(scba.InputError, match=rf"{cause}.*1 'x', 2 'y \(A\)'"):
        scba.read_table(saved("x,y (A),y (V)\n1,2,3\n")).column(key)


def test_an_oversized_file_is_refused_unread(saved):
    path = saved(CSV)
    with path.open("ab") as file:
        file.truncate(10**9)
    with pytest.raises(scba.InputError, match="too large"):
        scba.read_table(path)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    values=st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 3), min_size=1, max_size=8),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
)
def test_any_numbers_come_back_exactly(tmp_path_factory, values, dialect):
    path = tmp_path_factory.getbasetemp() / "numbers.txt"
    lines = (dialect[0].join(f"{x:.17e}".replace(".", dialect[1]) for x in row) for row in values)
    path.write_text("\n".join(lines))
    np.testing.assert_array_equal(scba.read_table(path).values, values)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*'12.,;\t \n\n"#-x', "1,2", "3 4", "nan", "inf", "tp,tpp,J\n"])))
def test_any_text_is_read_or_refused_without_a_crash(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "noise.txt"
    path.write_text("".join(pieces))
    try:
        tables = scba.read_tables(path)
    except scba.InputError as error:
        assert str(path) in str(error)
    else:
        assert all(t.values.shape == (len(t.lines), len(t.names)) for t in tables)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*DAMAGED, "", "text", "7", "n 1 2", "1,2", "1,2,3", "a,1,2"])))
def test_every_line_with_a_digit_is_read_or_listed(tmp_path_factory, extra):
    lines = ["x,y,z", *["0.5,1,2"] * 30, *extra]
    path = tmp_path_factory.getbasetemp() / "mixed.txt"
    path.write_text("\n".join(lines))
    try:
        tables = scba.read_tables(path)
    except scba.InputError:
        return
    known = {n for table in tables for n in (*table.lines, *table.text)}
    assert known == {n for n, line in enumerate(lines, 1) if line}


POINTS = [[-0.3, 0.2, 0.4], [0.1, 0.0, 1.0]]


@pytest.mark.parametrize(
    "text",
    [
        "tp,tpp,J\n-0.3,0.2,0.4\n0.1,0,1\n",
        "j;TPP;Tp;note\n0,4;0,2;-0,3;first\n1;0;0,1\n",
        "t'/t t''/t J/t\n-0.3 0.2 0.4\n0.1 0 1",
        "t,t′,t″,J\n1,-0.3,0.2,0.4\n1,0.1,0,1",
        "t',t\",J\n-0.3,0.2,0.4\n0.1,0,1",
        "# tp tpp J\n# hole doped set\n-0.3 0.2 0.4\n\n# electron doped\n# (a guess)\n0.1 0 1",
        "tp, tpp, J\n-0.3 0.2 0.4\n#0.5 0.5 0.5\n0.1 0 1",
    ],
)
def test_points_keep_their_order_in_any_spelling(saved, text):
    assert scba.read_points(saved(text)).params.tolist() == POINTS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.1,0.2,0.3\n", "no header"),
        ("tp,J\n0.1,0.3\n", "no column tpp"),
        ("tp,tpp,J,j\n0,0,1,2\n", "several columns for J"),
        ("tp,tpp,J\n0,0,1\n0,nan,1\n", "line 3: tpp is missing"),
        ("tp,tpp,J\n0,0,1\n0,0\n0,0,1\n", "line 3: J is missing"),
        ("tp,tpp,J\nx,y,1\n0,0,1\n", "line 2: 'x' is not a number"),
        ("tp,tpp,J\n0,0,1\n0,0,0\n", "line 3: J must be positive"),
        ("tp,tpp,J\n0,1,0,2,0,4\n", "commas mark decimals"),
        ("tp (eV),tpp (eV),J (eV)\n-0.1,0.07,0.13\n", "units of t"),
        ("t,tp,tpp,J\n0.35,-0.1,0.07,0.13\n", "divide tp, tpp and J by t"),
        ("# tp tpp J\n0 0 1\n# J tp tpp\n1 0.1 0.1\n", "2 blocks"),
    ],
)
def test_bad_points_are_refused_with_the_cause(saved, text, cause):
    with pytest.raises(scba.InputError, match=cause):
        scba.read_points(saved(text))


def test_a_last_row_of_fraction_signs_does_not_vanish(tmp_path):
    (tmp_path / "a.csv").write_text("a,b,c\n1,2,3\n4,5,6\n½,¼,¾\n", "utf-8")
    with pytest.raises(scba.InputError, match="line 4: '½' is not a number"):
        scba.read_table(tmp_path / "a.csv").column(1)
