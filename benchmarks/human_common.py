"""The human benchmarks read their data as the recipes do."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from recipes.human.common import HUMAN, NEUTRAL, SMILING, frame_of
from recipes.human.ferplus import face_points, read_ferplus

__all__ = ["HUMAN", "NEUTRAL", "SMILING", "face_points", "frame_of", "read_ferplus"]
