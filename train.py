"""The same as `freqjax train`; see --help."""

import sys

from freqjax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
