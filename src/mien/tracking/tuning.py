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
# And while something moves before a steady camera, since a second dog can run through in a second:
# a cell of the thumbnail has changed by the first of these levels, and most by under the second.
SEARCH_STIRRING, STIRRING_CHANGE, STEADY_CHANGE = 0.47, 20.0, 3.0
MISSED_FOR = 1.0  # seconds for which a lost face counts as missing

# Colour distances from one frame to the next at which a clear face, or any face, was replaced.
# Between photos of different dogs, one in a hundred is under 17 and five are under 22.
REPLACED_CLEAR, REPLACED = 13.0, 22.0
# It was only covered if the change of colour that this share of its points stay under, over the
# second number, and its change of shape in sides, over the third, add up to less than 1. That holds
# for all 80 jumps behind a lead or hand in training scenes, and for none of 396 pairs of one breed.
UNCOVERED_SHARE, RECOLOURED, RESHAPED = 0.25, 13.0, 0.075
# The colour distance that counts as 1 between looks. It puts ALIKE_ACROSS_CUT at 15, which 1% of
# pairs of one breed are within. Colours tell less apart, so are presumed one subject's up to 21.
COLOUR_UNIT, PRESUMED_BY_COLOUR = 19.0, 1.1
# A swift newcomer can carry the tracker off a face between two searches. So a face that moves this
# share of its side in a frame, and whose colours have drifted this far, is sighted at once, and a
# search follows within these seconds. benchmarks/identity.py --tune.
SWIFT, DRIFT, SEARCH_AFTER_DRIFT = 0.06, 7.0, 0.3

# How far, in sides, the network's points leave the pixels in one step. Slips between dogs in
# benchmarks/identity.py --tune exceed the first, as do 1% of the `tune` clips' steps; 87% of
# those are under the second. A swap takes at most these seconds, between stretches calm for these.
LEAP, CALM_LEAP = 0.03, 0.01
SWAP_SECONDS, CALM_SECONDS = 0.18, 0.18

# Seconds between sightings of a face, and while faces touch or one of them is lost. By design: the
# first keeps their cost under 3% of tracking, on average.
SIGHT_ALONE, SIGHT_MINGLING = 0.59, 0.15

# Distances between looks, below which pieces may be one individual. Photos of different dogs of one
# breed are under 0.85 for 0.2% of pairs, and under 1.3 for 11% (recipes/dog/appearance.py). A
# second of a `tune` clip, left out of the fit, is within 0.9 of the rest of its clip for 87%, and
# always within 1.2.
ALIKE_ACROSS_CUT, ALIKE = 0.8, 0.9
ALIKE_IN_CONTACT = 0.6  # a crop may then hold parts of both; benchmarks/identity.py --tune
# Below this they are one if one begins where the other ended, or if a study filmed one subject.
PLAINLY_DIFFERENT = 1.3
UNMISTAKABLE = 1.8  # or this, if the pixels link them; a lead across a face adds up to 1.6
# benchmarks/identity.py --tune: a rival must be this many times farther, and this much more.
CLEARLY_CLOSER, RIVAL_MARGIN = 1.2, 0.15
EXEMPLARS = 4  # of an individual's pieces speak for it
TOUCHING = 0.7  # faces whose centres are this close, in window sides, could be confused
SLIP_SECONDS = 0.3  # that it takes to slip from one face to another; benchmarks/identity.py --tune
NEARBY = 1.5  # one that is hidden by another comes out within this many sides
UNNOTICED_SECONDS = SEARCH_CALM + 0.2  # for which a new face may have been in view

# Real clips: how soon and how near a lost face comes back, and how long false faces last.
IN_PLACE_SECONDS, IN_PLACE_MISMATCH = 1.0, 0.5
FLICKER_SECONDS, DOUBTFUL_FLICKER_SECONDS = 0.3, 1.5  # the second if no frame is confident

# A face is still if, of 4 to 12 sightings, all but 15% are within this `picture_change` of the
# middle one. Of 16 photos filmed askew and compressed, 14 stay under 0.005; the stillest of the
# `tune` clips reaches 0.017.
STILL_CHANGE, FEWEST_STILL, MOST_STILL, STILL_EXCEPTIONS = 0.007, 4, 12, 0.15

# Differences that decide individuals' numbers. By design, each is beyond what re-encoding or a
# short trim changes; a coat's lightness differs by at most 15 between the halves of 27 of 28 `tune`
# clips.
PLAINLY_LONGER, PLAINLY_LARGER = 1.5, 1.1  # ratios of time on screen and, in a picture, of size
PLAINLY_EARLIER = 0.35  # of the recording
PLAINLY_DARKER = 20.0  # of 255
SLANT = 0.3  # of a face's y that counts with its x

# A face is clearly seen if it is confident for this long, or for this share of the clearest face's
# time, or if its head is in any view for this long. By design: asking costs the user little.
CLEAR_SECONDS, CLEAR_SHARE, TURNED_SECONDS = 0.5, 0.2, 2.0
