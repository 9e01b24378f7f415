"""The same as `freqjax eval`; see --help."""

import sys

from freqjax.cli import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
