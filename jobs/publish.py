"""python jobs/publish.py CONF --run-id ID"""

import sys

from gatsy.cli import main

if __name__ == "__main__":
    sys.exit(main(["publish", *sys.argv[1:]]))
