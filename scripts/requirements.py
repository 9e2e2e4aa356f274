"""Prints what Tenfold needs from PyPI to build and run, and what the named extras add.

pip can install these only together with Tenfold itself, which the Makefile builds in place instead.
"""

import sys
import tomllib
from pathlib import Path

config = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
print(*config["build-system"]["requires"], *config["project"]["dependencies"], sep="\n")
for extra in sys.argv[1:]:
    print(*config["project"]["optional-dependencies"][extra], sep="\n")
