from .correlation import isc as isc
from .correlation import synchrony as synchrony
from .linear import regress as regress
from .linear import ttest as ttest
from .mixed import mixed_model as mixed_model
from .power import simulate_power as simulate_power
from .prediction import predict as predict
