"""Hands over to the `tenfold` program, which lies in this package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    program = Path(__file__).with_name("tenfold")
    if not program.exists():
        sys.exit("tenfold: the command line needs the compiler, and this build has only the runtime")
    os.execv(program, ["tenfold", *sys.argv[1:]])


if __name__ == "__main__":
    main()
