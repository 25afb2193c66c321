from .pipeline import run_study as run_study
from .plan import AnalysisOptions as AnalysisOptions
