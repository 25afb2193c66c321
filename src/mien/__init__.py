"""Facial behaviour of dogs and people, from video to statistics."""

from mien.lazy import lazy_exports

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "InputError": "mien.errors",
        "MienError": "mien.errors",
        "UsageError": "mien.errors",
        "detect": "mien.tracking.detection",
        "dynamics": "mien.measure.summary",
        "face_measures": "mien.measure.geometry",
        "head_pose": "mien.measure.geometry",
        "load_scheme": "mien.schemes",
        "read": "mien.io.files",
        "read_events": "mien.io.events",
        "relative_to_neutral": "mien.tracking.neutral",
        "write": "mien.io.files",
        "audit": "mien.",
        "plot": "mien.",
        "signals": "mien.measure.",
        "stats": "mien.",
        "study": "mien.",
        "train": "mien.",
    },
)
