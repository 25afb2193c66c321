"""What `mien.train` offers from other layers: reading labels, and scoring a model."""

from mien.evaluate.accuracy import evaluate
from mien.evaluate.robustness import stress_test
from mien.io.labels import read_labels
from mien.io.truth import read_truth
from mien.io.unit_codes import read_codes

__all__ = ["evaluate", "read_codes", "read_labels", "read_truth", "stress_test"]
