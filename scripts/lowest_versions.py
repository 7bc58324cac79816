"""Prints pip constraints that pin each dependency, and each reader's extra, to its lowest declared version."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
readers = re.findall(r"\w+", extras["all"][0].partition("[")[2])
for requirement in project["dependencies"] + [requirement for name in readers for requirement in extras[name]]:
    name, version = re.fullmatch(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", requirement).groups()
    print(f"{name}=={version}")
