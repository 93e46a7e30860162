"""Python imports this at its start, where its folder is on PYTHONPATH. It samples the whole program."""

import os
import sys
from importlib.machinery import PathFinder

from pipa_db_sampler import OWN_FOLDER, Sampler

Sampler(os.environ["PIPA_DB_STACKS"]).switch_on()

# The installation may have a module of this name too, which this one hides.
hidden = PathFinder.find_spec("sitecustomize", [folder for folder in sys.path if folder != OWN_FOLDER])
if hidden and hidden.loader:
    from importlib.util import module_from_spec

    hidden.loader.exec_module(module_from_spec(hidden))
