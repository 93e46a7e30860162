"""Parses a document that is mostly comments, or mostly indentation."""

import importlib
import sys
from pathlib import Path

parser = importlib.import_module("ltoml" if Path("ltoml").is_dir() else "tomli")
lines = {"comments": "# " + "a remark " * 12 + "\nkey{} = 1\n", "indented": " " * 90 + "key{} = true\n"}
parser.loads("".join(lines[sys.argv[1]].format(number) for number in range(9000)))
