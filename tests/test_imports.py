"""Imports run one way."""

import ast
import subprocess
import sys

import pytest

import unobserved as uo
from unobserved.core.shipped import PACKAGE

METHODS = ["bayes", "compositions", "fusion", "ml"]
ALLOWED = {
    "numerics": set(),
    "core": {"numerics"},
    "tables": {"numerics", "core"},
    "imputation": {"numerics", "core"},
    **{method: {"numerics", "core", "tables", "imputation"} for method in METHODS},
    "figures": {"numerics", "core", "imputation", *METHODS},
    "reporting": {"core", "tables"},
}


@pytest.mark.parametrize("layer", ALLOWED)
def test_a_layer_imports_only_those_below_it(layer):
    used = set()
    for path in (PACKAGE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, path
                used |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.Import):
                used |= {alias.name for alias in node.names}
    ours = {name.split(".")[1] for name in used if name.startswith("unobserved.")}
    assert ours - {layer} <= ALLOWED[layer]


def test_the_methods_load_neither_plotting_nor_jupyter():
    code = """import sys, unobserved as uo
uo.fuse, uo.fit_ml, uo.fit_bayes, uo.impute_parts, uo.read_table
print(*sys.modules)"""
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"matplotlib", "seaborn", "IPython", "papermill", "nbformat"}


def test_every_public_name_resolves():
    assert all(getattr(uo, name) for name in uo.__all__)
