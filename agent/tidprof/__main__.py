"""Runs the command line, for `python -m tidprof`."""

import sys

from tidprof.cli.main import main

sys.exit(main())
