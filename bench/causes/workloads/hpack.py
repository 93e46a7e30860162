"""Searches the header table, or adds to it."""

import importlib
import sys

table = importlib.import_module("hpack.table").HeaderTable()
for number in range(60000 if sys.argv[1] == "search" else 15000):
    if sys.argv[1] == "search":
        table.search(b"user-agent", b"client")
    else:
        table.add(b"x-request", str(number).encode())
