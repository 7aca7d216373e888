"""Measures this package beside its peers. Run `make bench`."""

import sys
from pathlib import Path

# The real servers are started by the tests' own helpers.
sys.path.append(str(Path(__file__).parent.parent / "tests"))
