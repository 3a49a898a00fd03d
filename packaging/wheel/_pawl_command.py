"""The command `pawl`, as pip installs it: it becomes the program in the package's folder.

This stands outside the package so that it need not load the library first.
"""

import os
import signal
import sys


def main() -> str:
    """Returns only if it fails, with the message."""
    # Python ignores these, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "pawl", "pawl")
    try:
        os.execv(program, ["pawl", *sys.argv[1:]])
    except OSError as error:
        return f"pawl: cannot run {program}: {error.strerror}\nhint: install Pawl again"
