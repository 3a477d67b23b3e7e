"""torchrun jobs/train.py CONF --run-id ID"""

import sys

from gatsy.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
