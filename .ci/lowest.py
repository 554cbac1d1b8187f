"""Print each dependency at its lower bound, as constraints for pip."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    print(re.sub(r"(\[.*\])?>=([^,]+).*", r"==\2", requirement))
