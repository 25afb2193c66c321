"""The tracker's tuned constants, each with its source.

"Real clips" are those of benchmarks/real_clips.py, judged by eye on overlays.
"""

# A cut changes a 16 x 16 grey thumbnail by this many levels, and by this many times the recent
# change. Real clips: fast pans stay below, and every cut between scenes is above.
CUT_CHANGE, CUT_OVER_USUAL = 14.0, 4.0

# The (presence, face confidence) to start a tracklet and to go on with one. Starting is strict to
# keep false faces rare (benchmarks/accuracy.py); going on needs only even odds.
TO_START, TO_KEEP = (0.9, 0.05), (0.5, 0.02)
SMALLEST_WINDOW = 24  # pixels; by design: below it, the eyes are under 8 pixels apart
MOST_CANDIDATES = 250  # in one search; by design, to bound its time at a few seconds

# As `mismatch` of windows. Real clips: the first trades speed against jitter.
REFRAME = 0.09  # a window off by more than this is read again
FARTHEST_JUMP = 0.4  # from one frame to the next
SAME_FACE = 0.22  # of a window's side: two readings whose points are this close are one face

# Seconds between searches, while all is well and while someone is missing; then those for small
# faces. They trade delay against speed (benchmarks/tracking_speed.py).
SEARCH_CALM, SEARCH_MISSING = 0.99, 0.11
THOROUGH_CALM, THOROUGH_EMPTY = 3.9, 0.6
MISSED_FOR = 1.0  # seconds for which a lost face counts as missing

# Colour distances from one frame to the next at which a clear face, or any face, was replaced.
# Between photos of different dogs, one in a hundred is under 17 and five are under 22.
REPLACED_CLEAR, REPLACED = 13.0, 22.0
COLOUR_UNIT = 16.0

SIGHT_ALONE, SIGHT_MINGLING = 0.47, 0.15

ALIKE_ACROSS_CUT, ALIKE, ALIKE_IN_PLACE, PLAINLY_DIFFERENT = 0.8, 0.9, 1.6, 1.3
CLEARLY_CLOSER, RIVAL_MARGIN = 1.2, 0.15
EXEMPLARS = 4
TOUCHING, UNNOTICED_SECONDS = 0.7, 1.2

# Real clips: how soon and how near a lost face comes back, and how long false faces last.
IN_PLACE_SECONDS, IN_PLACE_MISMATCH = 1.0, 0.5
FLICKER_SECONDS, DOUBTFUL_FLICKER_SECONDS = 0.3, 1.5  # the second if no frame is confident

FEWEST_STILL, MOST_STILL, STILL_CHANGE, STILL_EXCEPTIONS = 4, 12, 0.01, 0.15
PLAINLY_EARLIER = 0.35
PLAINLY_LONGER, PLAINLY_LARGER, PLAINLY_DARKER, SLANT = 1.5, 1.1, 20.0, 0.3

# A face is clearly seen if it is confident for this long, or for this share of the clearest face's
# time, or if its head is in any view for this long. By design: asking costs the user little.
CLEAR_SECONDS, CLEAR_SHARE, TURNED_SECONDS = 0.5, 0.2, 2.0
