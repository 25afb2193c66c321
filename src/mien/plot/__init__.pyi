from .charts import bars as bars
from .charts import spectrogram as spectrogram
from .charts import timeseries as timeseries
from .face_model import action_face as action_face
from .face_model import animate_action_face as animate_action_face
from .faces import detections as detections
from .faces import face_heatmap as face_heatmap
