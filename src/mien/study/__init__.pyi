from .demo import run_demo as run_demo
from .pipeline import Study as Study
from .pipeline import run_study as run_study
from .plan import AnalysisOptions as AnalysisOptions
from .power import plan_study as plan_study
