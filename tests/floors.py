"""Print each requirement of pyproject.toml at its lowest allowed version.

`make floors` asks a resolver whether they can all be installed together.
"""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for group in (project["dependencies"], *project["optional-dependencies"].values()):
    for name, floor in re.findall(r"([\w.-]+)>=([\d.]+)", " ".join(group)):
        print(f"{name}=={floor}")
