"""What users are meant to read: errors and notices. Any other exception is a fault in mien."""

import csv
import importlib
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

# What parsers raise on a file that is not what it claims to be.
DAMAGE = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, AttributeError),
    *(ArithmeticError, RuntimeError, csv.Error, zlib.error),
)


class MienError(Exception):
    """A problem that the user can fix; the message says how."""


class InputError(MienError, ValueError):
    """A file or value that cannot be used; the message names it and the cause."""


class UsageError(MienError, ValueError):
    """A wrong call, found before any work is done."""


@contextmanager
def blaming(path: Path, verdict: str = "damaged or cut short") -> Iterator[None]:
    """Make any failure to read a file an `InputError` that starts with the file's name."""
    try:
        yield
    except InputError as error:
        cause = str(error).removeprefix(f"{path.name}: ").removeprefix(f"{path}: ")
        raise InputError(f"{path}: {cause}") from error
    except DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path}: {verdict}: {cause[:300]}") from error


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
