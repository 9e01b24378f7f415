"""`python -m freqjax` is the `freqjax` command."""

import sys

from freqjax.cli import main

if __name__ == "__main__":
    sys.exit(main())
