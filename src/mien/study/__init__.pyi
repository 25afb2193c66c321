from .pipeline import run_study as run_study
from .request import AnalysisOptions as AnalysisOptions
