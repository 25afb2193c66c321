"""Convert a track file, or a folder of them, to another format."""

from collections import Counter
from pathlib import Path

from mien.batch.progress import progress_bar
from mien.batch.reviewed import reviewed
from mien.core.errors import InputError, UsageError, notice
from mien.core.files import walk_files
from mien.core.scheme import Scheme, load_scheme
from mien.io.tables import raise_problems, write_csv
from mien.io.track_files import SUFFIXES, TRACK_SUFFIXES, holds_tracks, output_format, read, write

_DERIVED = {"dynamics": ".csv"}  # tables that are worked out from tracks, and do not read back


def convert(
    source: str | Path,
    target: str | Path,
    *,
    to: str | None = None,
    fps: float | None = None,
    scheme: str | Path | Scheme | None = None,
    part: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Read a track file of any supported tool, or all those below a folder, and write them anew.

    Args:
        source: A track file, or a folder, in which other files are passed over. The tracks in a
            results folder come with its edits.csv applied.
        target: The file to write, or for a folder, the folder in which its layout is repeated.
        to: A format of `mien.write`, or "dynamics" for the table of `mien.frame_dynamics`. For one
            file, `target`'s suffix can say it.
        fps: Frames a second. It overrides one file's own times; in a folder, it is only for the
            files that have none.
        scheme: What the points mean, as in `mien.read`.
        part: Which of a file's recordings to read, as in `mien.read`.
        overwrite: Replace outputs that exist. An input is never replaced.

    Returns:
        The files written.

    Raises:
        InputError: Some files could not be converted. All the others have been.

    Examples:
        >>> import tempfile
        >>> from mien.simulate.portraits import example_tracks
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     write(example_tracks(), Path(folder, "tracks/rex.nc"))
        ...     written = convert(Path(folder, "tracks"), Path(folder, "for_r"), to="dynamics")
        >>> [path.name for path in written]
        ['rex.csv']
    """
    source, target = Path(source), Path(target)
    if is_folder := source.is_dir():
        if to is None or target.is_file() or target.suffix.lower() in SUFFIXES.values():
            raise UsageError(f"{source}: is a folder, so give an output folder and --to (to=)")
        to = output_format(Path(), to, _DERIVED)
        targets = _targets(source, target, (SUFFIXES | _DERIVED)[to])
    else:
        to, targets = output_format(target, to, _DERIVED), {source: target}
    _check_free(targets, overwrite=overwrite)
    meaning = None if scheme is None else load_scheme(scheme)
    override, fallback = (None, fps) if is_folder else (fps, None)
    problems, written, rate_used = [], [], False
    with progress_bar("Converting") as advance:
        for done, (path, output) in enumerate(targets.items(), 1):
            try:
                tracks = read(path, fps=override, fallback_fps=fallback, scheme=meaning, part=part)
                rate_used |= "fps_given" in tracks.attrs
                if review := reviewed(path, tracks):
                    if to in _DERIVED:
                        write_csv(review.frame_dynamics(), output)
                    else:
                        write(review.exported(), output, to=to)
                    written.append(output)
            except InputError as error:
                problems.append(str(error))
            advance(done / len(targets))
    raise_problems(problems)
    if fps and not rate_used:
        notice(source, "its files all have times of their own, so the rate given was not used")
    return written


def _targets(folder: Path, target: Path, suffix: str) -> dict[Path, Path]:
    """Each track file's output. Files that differ only in their suffix keep that as well."""
    inside = target.resolve() if folder.resolve() in target.resolve().parents else None
    files = [
        path
        for path in walk_files(folder)
        if path.suffix.lower() in TRACK_SUFFIXES and inside not in path.resolve().parents
        # DeepLabCut saves each table as both CSV and H5.
        if not (path.suffix == ".csv" and path.with_suffix(".h5").is_file()) and holds_tracks(path)
    ]
    if not files:
        raise UsageError(f"{folder}: holds no track files")
    uses = Counter(str(path.with_suffix("")).casefold() for path in files)
    names = (p.name if uses[str(p.with_suffix("")).casefold()] > 1 else p.stem for p in files)
    return {
        path: target / path.parent.relative_to(folder) / f"{name}{suffix}"
        for path, name in zip(files, names, strict=True)
    }


def _check_free(targets: dict[Path, Path], *, overwrite: bool) -> None:
    """Refuse, before anything is written, whatever would replace a file unasked."""
    inputs = {_identity(path) for path in targets if path.exists()}
    uses = Counter(str(path).casefold() for path in targets.values())
    problems = []
    for path in targets.values():
        if uses[str(path).casefold()] > 1:
            problems.append(f"{path}: two inputs would be written here; rename one")
        elif path.exists() and _identity(path) in inputs:
            problems.append(f"{path}: is an input; give the output another name")
        elif path.exists() and not overwrite:
            problems.append(f"{path}: exists; add --overwrite to replace it")
    raise_problems(problems, UsageError)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
