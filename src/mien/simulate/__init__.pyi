from .portraits import Motion as Motion
from .portraits import Portrait as Portrait
from .portraits import example_tracks as example_tracks
from .portraits import render_clip as render_clip
