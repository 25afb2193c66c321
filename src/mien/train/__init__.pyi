from .companions import evaluate as evaluate
from .companions import read_codes as read_codes
from .companions import read_labels as read_labels
from .companions import stress_test as stress_test
from .recipe import Recipe as Recipe
from .training import Pictures as Pictures
from .training import train_model as train_model
from .units import train_units as train_units
