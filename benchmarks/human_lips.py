"""The mouth's units on LFPW's test faces, by whether their labelled lips are parted. About 10 s.

Usage: human_lips.py LFPW, the folder that recipes/human/data.toml names.
"""

import sys
from pathlib import Path

import pandas as pd
from human_common import lfpw_lips

import mien

model = mien.load_model(species="human")
faces = lfpw_lips(Path(sys.argv[1], "testset"), model)
parted, units = zip(
    *((p, model.describe(f, face)["action_units"]) for f, face, p in faces), strict=True
)
lips = pd.Index(parted, name="lips parted")
over = pd.DataFrame(units, lips, model.signals["action_units"].labels) > 0.5
counts = over[["AU23", "AU24", "AU25", "AU26", "AU28"]].groupby(level=0)
print(counts.sum().assign(faces=counts.size()))
