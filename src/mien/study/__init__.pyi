from .request import AnalysisOptions as AnalysisOptions
from .running import run_study as run_study
