import sys

from tmgbook.cli import main

sys.exit(main())
