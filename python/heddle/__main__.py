"""The `heddle` command."""

import os
import signal
import sys

from ._files import COMMAND


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that.
    os.execv(COMMAND, ["heddle", *sys.argv[1:]])


if __name__ == "__main__":
    main()
