"""spark-submit jobs/build_graph.py CONF --run-id ID"""

import sys

from gatsy.cli import main

if __name__ == "__main__":
    sys.exit(main(["build-graph", *sys.argv[1:]]))
