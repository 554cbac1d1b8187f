"""Where the notebooks, theme and example data are: inside the package, or in its checkout."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
ROOT = PACKAGE / "_shipped" if (PACKAGE / "_shipped").is_dir() else PACKAGE.parents[1]
ANALYSIS = ROOT / "analysis"
DATA = ROOT / "data"
THEME = ROOT / "reports" / "theme"
