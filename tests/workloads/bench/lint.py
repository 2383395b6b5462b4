"""Runs pylint over and over on a part of the standard library. Run it where pylint is installed."""

import asyncio
import io
import sys

sys.path.insert(0, "")
from astroid import MANAGER
from pylint.lint import Run
from pylint.reporters.text import TextReporter

while True:
    Run(["--persistent=no", *asyncio.__path__], reporter=TextReporter(io.StringIO()), exit=False)
    MANAGER.clear_cache()
