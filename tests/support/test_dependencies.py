"""The product declares exactly the libraries that it imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]
OURS = {"scba", "surrogate", "cli"}


def imported():
    for path in (path for package in OURS for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_what_is_imported_is_declared_and_nothing_else():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {re.match(r"([\w-]+)>=", line)[1] for line in project["dependencies"]}
    owners = packages_distributions()
    libraries = set(imported()) - OURS - sys.stdlib_module_names
    assert {owners[name][0].lower().replace("_", "-") for name in libraries} == declared


def test_nothing_is_imported_that_windows_lacks():
    assert not {"fcntl", "grp", "pty", "pwd", "resource", "termios"} & set(imported())
