"""`python -m sdax_hamilton` is the `sdax-hamilton` command."""

import sys

from sdax_hamilton._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
