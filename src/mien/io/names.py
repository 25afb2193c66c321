"""Find the input that a name in a design table or an event file means."""

import difflib
import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from mien.core.errors import InputError
from mien.io.tables import clean_text

Parts = tuple[str, ...]


class InputIndex:
    """Inputs by name, in any letter case, with or without folders or extension."""

    def __init__(self, inputs: Mapping[str, Path]) -> None:
        self._exact = set(inputs)
        self._by_last: dict[str, list[tuple[int, str, Parts, Parts]]] = defaultdict(list)
        for name, path in inputs.items():
            folders = _parts(name)[:-1]
            full = _parts(os.path.abspath(path))  # noqa: PTH100
            for dropped, last in enumerate(_shortenings(full[-1])):
                self._by_last[last].append((dropped, name, folders, full[:-1]))

    def find(self, typed: str) -> str:
        """The input's name; an error if none fits, or several fit equally."""
        if typed in self._exact:
            return typed
        *folders, last = _parts(typed) or ("",)
        ranks = {
            name: (fit, dropped)
            for dropped, name, own, full in self._by_last.get(last, [])
            if (fit := _folder_fit(tuple(folders), own, full)) is not None
        }
        best = [name for name, rank in ranks.items() if rank == min(ranks.values())]
        if len(best) == 1:
            return best[0]
        if best:
            listed = " or ".join(f'"{name}"' for name in best[:4])
            raise InputError(f'"{typed}" could be {listed}; write the name in full')
        raise InputError(f'"{typed[:200]}" is not among the inputs.{self._suggestion(last)}')

    def _suggestion(self, last: str) -> str:
        # Comparing is slow, so only the names that sort nearby are tried.
        keys = sorted({*self._by_last, last})
        place = keys.index(last)
        near = [key for key in keys[max(0, place - 200) : place + 200] if key in self._by_last]
        close = difflib.get_close_matches(last[:200], near, n=1)
        return f' Did you mean "{self._by_last[close[0]][0][1]}"?' if close else ""


def _parts(name: str) -> Parts:
    parts = clean_text(name).casefold().replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _shortenings(last: str) -> list[str]:
    """rex.mp4.nc also answers to rex.mp4 and to rex."""
    names = [last]
    for _ in range(2 if last.endswith(".nc") else 1):
        names.append(names[-1].rpartition(".")[0])
    return [name for name in names if name]


def _folder_fit(typed: Parts, own: Parts, full: Parts) -> int | None:
    """0: folders of this input; 1: the same file under another root, as on a colleague's disk."""
    if not typed or full[-len(typed) :] == typed:
        return 0
    return 1 if not own or typed[-len(own) :] == own else None
