"""The notebooks need none of our commands."""

import os
import shutil
from pathlib import Path

import pandas as pd

import unobserved as uo
from unobserved.core.shipped import ANALYSIS, THEME
from unobserved.reporting.typesetting import quarto as run_quarto


def test_stock_papermill_gives_the_results_of_render(command, plain):
    source = ANALYSIS / "studies" / "hongite.ipynb"
    process = command(
        source, "out.ipynb", "-p", "k", "4", program="papermill", PATH=os.environ["PATH"]
    )
    log = process.communicate()[0]
    assert process.returncode == 0, log
    assert "unknown parameter" not in log
    stock = pd.read_csv("unobserved-output/hongite/results.csv")
    ours = pd.read_csv(uo.render("hongite", {"k": 4}).path / "results.csv")
    pd.testing.assert_frame_equal(stock, ours)


def test_stock_quarto_executes_and_typesets(quarto, inspect):
    shutil.copytree(ANALYSIS, "analysis", ignore=shutil.ignore_patterns(".*"))
    shutil.copytree(THEME, "reports/theme")
    run_quarto("render", "analysis/studies/hongite.ipynb", folder=Path())
    text = inspect("analysis/studies/hongite.html")
    assert "2747.238" in text.replace(",", "")
    assert "Aitchison, J." in text
