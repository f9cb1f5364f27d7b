"""Neural collapse over λ_H, depth and seeds: the same as `graphflow sweep`."""

import sys

from graphflow.cli import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]])
