"""The real tables that ship with the package. `data/README.md` has their sources and licences."""

from pathlib import Path

import pandas as pd

from unobserved.core.errors import check_choice
from unobserved.core.shipped import DATA
from unobserved.tables import read_table


def example_path(name: str) -> Path:
    """The file of a shipped table."""
    if name == "stocks":
        from matplotlib.cbook import get_sample_data

        return Path(get_sample_data("Stocks.csv", asfileobj=False))
    files = {path.name.split(".")[0]: path for path in sorted(DATA.glob("*.csv*"))}
    check_choice("The example", name, [*files, "stocks"])
    return files[name]


def example(name: str) -> pd.DataFrame:
    """A shipped table by name, such as ``"hongite"``, ``"hobbies"``, ``"star"`` or ``"stocks"``."""
    return read_table(example_path(name))
