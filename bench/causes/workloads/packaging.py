"""Each workload repeats one operation on versions, names or markers."""

import importlib
import sys

version, utils, markers = (importlib.import_module(f"packaging.{name}") for name in ("version", "utils", "markers"))
texts = [f"{number * 7 % 31}.{number * 13 % 97}.{number % 11}" for number in range(1000)]
parsed = [version.Version(text) for text in texts]
marker = markers.Marker("python_version > '3' and os_name == 'posix'")
workloads = {
    "markers": (10, lambda: [marker.evaluate() for _ in texts]),
    "hashes": (600, lambda: set(parsed)),
    "versions": (70, lambda: [version.Version(text) for text in texts]),
    "names": (250, lambda: [utils.canonicalize_name("Some_Package.Name") for _ in texts]),
    "sorting": (100, lambda: sorted(parsed)),
}
turns, work = workloads[sys.argv[1]]
for _ in range(turns):
    work()
