"""The `pipa-db` command."""

import signal
import sys

from pipa_db._native import run_command_line


def main() -> int:
    # Python's own handler would only note Ctrl-C, for when the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command_line(["pipa-db", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
