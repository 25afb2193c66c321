"""Where the public data lies; each recipe's `data.toml` says what it is."""

import os
from pathlib import Path

DATA = Path(os.environ.get("MIEN_TEST_DATA", Path(__file__).parents[2] / "shared")) / "data"
