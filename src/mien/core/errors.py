"""What users are meant to read: errors and notices. Any other exception is a fault in mien."""

import importlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any


class MienError(Exception):
    """A problem that the user can fix; the message says how."""


class InputError(MienError, ValueError):
    """A file or value that cannot be used; the message names it and the cause."""


class UsageError(MienError, ValueError):
    """A wrong call, found before any work is done."""


_collected: ContextVar[list[str] | None] = ContextVar("notices", default=None)


def notice(path: Path, message: str) -> None:
    """One line on stderr, unless the caller collects notices or has set up logging otherwise."""
    if (collected := _collected.get()) is None:
        logging.getLogger("mien").warning("warning: %s: %s", path, message)
    else:
        collected.append(message)


@contextmanager
def collecting_notices() -> Iterator[list[str]]:
    """Gather this thread's notices in a list, to be shown with their input."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def require(module: str, *, extra: str) -> Any:
    """Import `module`, which the package's extra of that name provides."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MienError(
            f'this needs {error.name}. In the mien folder, run: pip install ".[{extra}]"'
        ) from error
