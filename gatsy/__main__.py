import sys

from gatsy.cli import main

sys.exit(main())
