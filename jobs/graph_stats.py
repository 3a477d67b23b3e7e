"""spark-submit jobs/graph_stats.py CONF --run-id ID"""

import sys

from gatsy.cli import main

if __name__ == "__main__":
    sys.exit(main(["graph-stats", *sys.argv[1:]]))
