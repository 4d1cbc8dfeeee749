"""The examples of the README and the manual run as they are written, and print what they show."""

import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import scba

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\n+)?```(\w+)\n(.*?)```", re.DOTALL)
PRINTED = re.compile(r"^```\n\n```text\n(.*?)```", re.DOTALL | re.MULTILINE)  # right after code
# One process runs a page, so that its Python blocks share their names.
RUNNER = """
import ast, subprocess, sys
names = {"__name__": "__main__"}
for language, code in ast.literal_eval(sys.stdin.read()):
    if language == "python":
        exec(code, names)
    else:
        subprocess.run(["bash", "-ec", code], check=True, stdout=sys.stderr)
"""


def examples(page):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [
        (kind, code) for skipped, kind, code in found if kind in ("python", "sh") and not skipped
    ]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The files that the pages take for granted."""
    folder = tmp_path_factory.mktemp("inputs")
    settings = scba.preset("lorentzian", k_mesh=8)
    scba.generate(folder / "spectra.h5", scba.sobol(64), settings, k=[(0.5, 0.5)])
    (folder / "points.csv").write_text("tp,tpp,J\n-0.3,0.2,0.4\n0,0,1\n")
    hole = scba.solve(-0.12, 0.08, 0.14, t=0.35, unit="eV", axis="binding", eta=0.03, n_omega=300)
    counts = np.random.default_rng(0).poisson(2e4 * hole.dos + 200)
    scba.save_table({"energy (eV)": hole.energy, "counts": counts}, folder / "curve.csv")
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_the_examples_run(page, inputs, tmp_path):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    command = [sys.executable, "-W", "error", "-c", RUNNER]
    options = {"cwd": tmp_path, "capture_output": True, "encoding": "utf-8"}
    done = subprocess.run(command, input=repr(examples(page)), **options)
    assert done.returncode == 0, done.stderr
    for shown in PRINTED.findall(page.read_text(encoding="utf-8")):
        assert shown in done.stdout
    for _, code in examples(page):
        for picture in re.findall(r'savefig\("(.+?)"', code):
            assert (tmp_path / picture).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\(([\w./-]+\.\w+|)(?:#([^)]*))?\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("package", ["scba", "surrogate"])
def test_every_export_shows_its_signature(package):
    """Notebooks and scikit-learn ask for it, which evaluates the annotations."""
    module = __import__(package)
    exports = [getattr(module, name) for name in module.__all__]
    members = [item for cls in exports if inspect.isclass(cls) for item in vars(cls).values()]
    signatures = [inspect.signature(f) for f in exports + members if inspect.isfunction(f)]
    assert len(signatures) > 20


@pytest.mark.parametrize("package", ["scba", "surrogate"])
def test_the_reference_lists_every_export(package):
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    section = reference.split(f"## `{package}`")[1].split("\n## ")[0]
    assert not [
        name for name in __import__(package).__all__ if not re.search(f"`{name}[`(]", section)
    ]
