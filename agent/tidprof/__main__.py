import sys

from tidprof.cli.main import main

sys.exit(main())
