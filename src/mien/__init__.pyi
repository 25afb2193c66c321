from . import audit as audit
from . import plot as plot
from . import signals as signals
from . import simulate as simulate
from . import stats as stats
from . import study as study
from . import train as train
from .batch.bulk import detect_all as detect_all
from .batch.bulk import dynamics_all as dynamics_all
from .batch.conversion import convert as convert
from .batch.options import LoadOptions as LoadOptions
from .batch.runner import Batch as Batch
from .core.errors import InputError as InputError
from .core.errors import MienError as MienError
from .core.errors import UsageError as UsageError
from .core.scheme import load_scheme as load_scheme
from .io.events import read_events as read_events
from .io.track_files import read as read
from .io.track_files import write as write
from .measure.geometry import face_measures as face_measures
from .measure.geometry import head_pose as head_pose
from .measure.movement import dynamics as dynamics
from .measure.movement import frame_dynamics as frame_dynamics
from .models.assembly import load_model as load_model
from .signals.from_tracks import relative_to_neutral as relative_to_neutral
from .tracking.detection import detect as detect

__version__: str
