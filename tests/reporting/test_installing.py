import re
import sys
import tomllib
from pathlib import Path

from unobserved.core.shipped import PACKAGE

SOURCES = {path: path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}
DISTRIBUTIONS = {"sklearn": "scikit-learn", "yaml": "pyyaml", "PIL": "pillow"}


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    declared = {re.match(r"[\w-]+", each)[0] for each in project["project"]["dependencies"]}
    statement = r"(?m)^ *(?:from (\w+)[\w.]* import |import (\w+)[\w.]*(?: as \w+)?$)"
    modules = {x or y for text in SOURCES.values() for x, y in re.findall(statement, text)}
    modules -= {"unobserved", *sys.stdlib_module_names}
    assert "numpy" in modules
    assert {DISTRIBUTIONS.get(x, x.lower().replace("_", "-")) for x in modules} <= declared


def test_numba_is_asked_to_cache_only_where_a_read_only_install_is_allowed_for():
    assert [path.name for path, text in SOURCES.items() if "cache=True" in text] == ["compiling.py"]
