"""mien's own words, each explained where the report first uses it."""

import re
from collections.abc import Iterable, Iterator

from mien.report import Markup, paragraph, strong

_MEANINGS = {
    "coverage": "the share of a clip's time in which the face, or a region, could be measured",
    "face_share": "the share of a clip's frames that have a confident face",
    "steps": "the 1/25 s intervals between usable frames, over which movement is measured",
    "noise floor": "the E that the tracker's jitter alone would give",
    "abs_yaw": "how far the head is turned from the camera, to either side, in degrees",
    "head_speed": "how fast the head shifts in the picture, in the units of E",
    "face_size": "the distance between the outer eye corners, in pixels",
    "confidence": "the tracker's trust in its landmarks, from 0 to 1",
    "flicker": "the typical change of brightness from one frame to the next, in percent",
    "resolution": "the picture's shorter side, in pixels",
    "p_holm": "the p-value after Holm's adjustment for making several tests",
    "(1|subject)": "each subject has its own baseline in the model",
}
_TAG = re.compile(r"<script.*?</script>|<[^>]*>", re.DOTALL)


class Glossary:
    """Follows each part of a page with the meanings of the terms that are new in it."""

    def __init__(self, interactions: Iterable[str]) -> None:
        self._unexplained = dict(_MEANINGS)
        for term in interactions:
            *others, last = term.split(":")
            meaning = f"an interaction: whether the effect of {last} depends on "
            self._unexplained[term] = meaning + " and ".join(others)

    def explained(self, parts: Iterable[str]) -> Iterator[str]:
        """The parts, with a side note after each one that brings in a term."""
        for part in parts:
            yield part
            text = re.sub(r"[\s_]+", " ", Markup(_TAG.sub(" ", part)).unescape().casefold())
            new = [term for term in self._unexplained if _occurs(term, text)]
            if new:
                lines = (strong(term) + f": {self._unexplained.pop(term)}. " for term in new)
                yield paragraph(*lines, muted=True)


def _occurs(term: str, text: str) -> bool:
    spelled = term.casefold().replace("_", " ")
    return spelled in text and bool(re.search(rf"(?<!\w){re.escape(spelled)}(?!\w)", text))
