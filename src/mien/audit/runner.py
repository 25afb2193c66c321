"""A whole audit: sample, make the scenes, ask, score and report."""

import json
from collections import Counter
from collections.abc import Collection, Sequence, Set
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import pandas as pd

import mien
from mien.audit.asking import Interview, Question, plan_questions
from mien.audit.baselines import BASELINES, Features, baseline_answers, join_copies
from mien.audit.data import Progress, Sampling, list_items, sample
from mien.audit.dogs import Cutouts, DogFinder, Segmenter
from mien.audit.models import (
    Endpoint,
    FunctionModel,
    LocalModel,
    Settings,
    VisionModel,
    check_ranges,
    open_model,
)
from mien.audit.page import audit_page
from mien.audit.parsing import Synonyms, read_synonyms
from mien.audit.prompts import Prompt, Script, load_prompt
from mien.audit.scenes import NEED_NO_CUTOUT, Stage, choose_scenes, scene_photos
from mien.audit.scoring import RUN
from mien.audit.verdicts import TABLES, Results, analyse
from mien.batch.results_folder import claimed, without_folders, write_results
from mien.core.errors import MienError, UsageError, notice
from mien.core.files import is_video
from mien.io.media_folder import distinct_names
from mien.io.tables import csv_bytes

RECORD, REPORT = "audit.json", "report.html"
_MANIFEST = ".mien-audit.json"
_CACHE = ".cache"  # hidden, so that its pictures are never taken for data
_COLUMNS = [*RUN, "file", "subject", "label", "prediction", "error", "text"]


@dataclass(frozen=True)
class Design:
    """What to ask, and about what. The fields are the command's options of the same names.

    Attributes:
        prompts: Built-in names such as "panel+forced", .toml or .txt files, or `Prompt`s.
        reference: A PDF; each prompt is asked a second time with its pages attached.
        examples: If over 0, each prompt is asked again after so many pictures of each class.
        scenes: A folder of dog-free photos, with a subfolder for each kind of scene.
        only: The scenes to show, beside the original and the controls. None is all of them.
        synonyms: A TOML file of the words that count as each class.
        baselines: Any of "dinov2", "landmarks" and "background".
        sampling: Which pictures are used.

    Examples:
        >>> Design(prompts=["expert+brief"], only=["bars"], baselines=[]).sampling.per_class
        50
    """

    prompts: Sequence[str | Path | Prompt] = ("panel",)
    reference: str | Path | None = None
    examples: int = 0
    scenes: str | Path | None = None
    only: Sequence[str] | None = None
    synonyms: str | Path | None = None
    baselines: Sequence[str] = BASELINES
    sampling: Sampling = field(default_factory=Sampling)


class Audit:
    """One audit. Making it checks the inputs, draws the sample and cuts the dogs out; `run` asks.

    Args:
        data: One data set or several. Each is a folder with a subfolder of pictures or videos
            for each class, or a table with the columns file, label and, if known, subject.
        models: Names as `--model` takes them, or `FunctionModel`s. With none, only the baselines
            run.
        out: The folder for answers, tables and the report. Use it again to resume.
        design: What to ask, and about what.
        settings: How to ask.
        finder: Replaces DETR and SAM, for another species or masks of your own.
        retry_failed: Ask again where a stored reply was cut off, filtered or empty.
        progress: Called with the name of a step and its share that is done, 0 to 1.

    Raises:
        UsageError: If an option is wrong or cannot apply, or `out` is busy or holds other results.
        InputError: If a data set cannot be used.

    Examples:
        >>> import tempfile, PIL.Image
        >>> from mien.audit import FunctionModel
        >>> mine = FunctionModel("brightness", lambda rgb: "happy" if rgb.mean() > 110 else "sad")
        >>> with tempfile.TemporaryDirectory() as home:
        ...     for label, colour in {"happy": "white", "sad": "black"}.items():
        ...         (folder := Path(home, "dogs", label)).mkdir(parents=True)
        ...         PIL.Image.new("RGB", (32, 32), colour).save(folder / "1.png")
        ...     design = Design(only=["bars"], baselines=[])
        ...     audit = Audit(Path(home, "dogs"), [mine], Path(home, "audit"), design)
        ...     due, results = audit.requests(), audit.run()
        >>> due["requests"].item(), results.scores["accuracy"].tolist()
        (4, [1.0, 1.0])
    """

    def __init__(
        self,
        data: str | Path | Sequence[str | Path],
        models: Sequence[str | VisionModel],
        out: str | Path,
        design: Design | None = None,
        settings: Settings | None = None,
        *,
        finder: DogFinder | None = None,
        retry_failed: bool = False,
        progress: Progress = lambda step, share: None,
    ) -> None:
        self.design, self.settings = design or Design(), settings or Settings()
        self.out, self.progress, self._cache = Path(out), progress, Path(out, _CACHE)
        self.models = [open_model(m, self.settings) if isinstance(m, str) else m for m in models]
        _check_call(self.design, self.models, self.out)
        prompts = _prompts(self.design)
        photos = scene_photos(Path(self.design.scenes)) if self.design.scenes else {}
        scenes = choose_scenes(list(photos), self.design.only)
        listed = {name: list_items(path) for name, path in _named_sources(data).items()}
        has_video = any(is_video(item.path) for items in listed.values() for item in items)
        self._refuse_idle_options(scenes, photos.keys(), has_video, retry_failed)
        self.synonyms: Synonyms = {}
        if self.design.synonyms:
            labels = {item.label for items in listed.values() for item in items}
            self.synonyms = read_synonyms(Path(self.design.synonyms), labels)
        self.cutouts = Cutouts(finder or Segmenter(self.settings.device), self._cache / "masks")
        sampling, examples = self.design.sampling, max(prompt.examples for prompt in prompts)
        self.stages, self.scripts, questions = {}, {}, list[Question]()
        with claimed(self.out):
            if not (self.out / RECORD).exists():
                self._write({RECORD: json.dumps({"mien": mien.__version__}).encode()})
            for name, items in listed.items():
                progress(f"Sampling {name}", 0)
                dataset = sample(name, items, sampling, examples, self._cache / "faces")
                self.stages[name] = Stage(dataset, scenes, photos, self.cutouts, sampling.seed)
                self.scripts[name] = [Script(prompt, dataset) for prompt in prompts]
            for name, stage in self.stages.items() if self.models else ():
                questions += plan_questions(stage, self.scripts[name], progress)
        store = self.out / "answers", self.settings.max_tokens, retry_failed
        self._interview = lambda model: Interview(model, questions, *store)

    @property
    def problems(self) -> list[str]:
        """The files that were passed over, and why."""
        return [text for stage in self.stages.values() for text in stage.dataset.problems]

    def requests(self) -> pd.DataFrame:
        """What a run would cost, as `--dry-run` prints it.

        Returns:
            A row for each `model`: `questions` in all, `requests` still to make, and `pictures`
            in those requests.
        """
        counts = []
        for interview in map(self._interview, self.models):
            due = [question.script.pictures for question in interview.unanswered()]
            counts.append((interview.model.name, len(interview.questions), len(due), sum(due)))
        return pd.DataFrame(counts, columns=["model", "questions", "requests", "pictures"])

    def run(self, *, ask: bool = True) -> Results:
        """Ask what is not yet answered, and write the tables and the report.

        Args:
            ask: If false, only score the stored answers, as `--rescore` does.

        Returns:
            The tables.
        """
        problems, rows, seed = self.problems, list[dict](), self.design.sampling.seed
        with claimed(self.out):
            for interview in map(self._interview, self.models):
                if ask:
                    interview.ask_all(self.progress)
                rows += interview.rows(self.synonyms)
                problems += interview.problems()
            answers, baselines = pd.DataFrame(rows, columns=_COLUMNS), self._baselines(problems)
            results = analyse(answers, baselines, problems, seed)
            tables = {name: table for name in TABLES if len(table := getattr(results, name))}
            self._write(
                {f"{name}.csv": csv_bytes(table) for name, table in tables.items()}
                | {RECORD: json.dumps(self._record(), indent=1).encode()}
                | {REPORT: audit_page(results, self.stages, self.scripts).encode()}
            )
        return results

    def _write(self, files: dict[str, bytes]) -> None:
        for message in write_results(self.out, files, _MANIFEST):
            notice(self.out, without_folders(message))

    def _refuse_idle_options(
        self, scenes: Collection[str], kinds: Set[str], has_video: bool, retry_failed: bool
    ) -> None:
        design, settings, runs = self.design, self.settings, set(map(type, self.models))
        cuts_out = self.models and set(scenes) - set(NEED_NO_CUTOUT)
        uses_torch = LocalModel in runs or cuts_out or set(design.baselines) - {"landmarks"}
        needs = {
            "a model": (self.models, "prompts scenes only synonyms retry_failed"),
            "a model that reads prompts": (
                runs - {FunctionModel},
                "reference examples max_tokens temperature",
            ),
            "a model behind an address": (Endpoint in runs, "concurrency retries timeout"),
            "a model on this computer": (LocalModel in runs, "split_images"),
            "a network on this computer": (uses_torch, "device"),
            "a video among the data": (has_video, "frames"),
            "one of its kinds in --only": (kinds & set(scenes), "scenes"),
        }
        given = {"retry_failed"} if retry_failed else set()
        for chosen in (replace(design, prompts=tuple(design.prompts)), design.sampling, settings):
            usual = vars(type(chosen)())
            given |= {name for name, value in vars(chosen).items() if value != usual[name]}
        for what, (is_there, options) in needs.items():
            if not is_there and (idle := given.intersection(options.split())):
                option = min(idle).replace("_", "-").replace("prompts", "prompt")
                raise UsageError(f"--{option} would do nothing here: it needs {what}")

    def _baselines(self, problems: list[str]) -> pd.DataFrame:
        features = Features(self.cutouts, self._cache / "features", self.settings.device)
        tables, seed = [], self.design.sampling.seed
        names = dict.fromkeys(self.design.baselines)
        try:
            for stage in self.stages.values():
                dataset = stage.dataset
                if names.keys() - {"landmarks"}:  # which alone needs no PyTorch
                    dataset = join_copies(dataset, features, self.progress)
                for name in names:
                    describe = getattr(features, name)
                    tables.append(baseline_answers(dataset, name, describe, seed, self.progress))
        except MienError as error:
            problems.append(f"baselines: {error}")
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=_COLUMNS)

    def _record(self) -> dict[str, object]:
        return {
            "mien": mien.__version__,
            "models": [model.name for model in self.models],
            "asked_at_temperature": {model.name: model.temperature for model in self.models},
            "cut_out_by": self.cutouts.finder.name,
            **asdict(self.design.sampling),
            **asdict(self.settings),
            "synonyms": self.synonyms,
            "prompts": {
                name: {s.name: {"system": s.system, "question": s.question} for s in scripts}
                for name, scripts in self.scripts.items()
            },
        }


def _check_call(design: Design, models: Sequence[VisionModel], out: Path) -> None:
    if unknown := set(design.baselines) - set(BASELINES):
        raise UsageError(f'no baseline "{min(unknown)}". Choose from: {", ".join(BASELINES)}')
    if not models and not design.baselines:
        raise UsageError("nothing to do: name a model or a baseline")
    check_ranges(design, {"examples": (0, 1000)})
    _check_distinct("models", [model.name for model in models])
    outputs = [out / name for name in (RECORD, REPORT, *(f"{table}.csv" for table in TABLES))]
    is_ours = (out / RECORD).is_file() and b'"mien":' in (out / RECORD).read_bytes()
    if not is_ours and (theirs := next(filter(Path.exists, outputs), None)):
        raise UsageError(f"{theirs}: is no audit's, and would be replaced; choose another folder")


def _prompts(design: Design) -> list[Prompt]:
    prompts = [p if isinstance(p, Prompt) else load_prompt(str(p)) for p in design.prompts]
    if not prompts:
        raise UsageError("an audit needs a prompt")
    plain, pdf, count = list(prompts), design.reference, design.examples
    prompts += [replace(p, name=f"{p.name}+reference", reference=Path(pdf)) for p in plain if pdf]
    prompts += [replace(p, name=f"{p.name}+examples", examples=count) for p in plain if count]
    _check_distinct("prompts", [prompt.name for prompt in prompts])
    return prompts


def _named_sources(data: str | Path | Sequence[str | Path]) -> dict[str, Path]:
    """By their short names, or where those clash by the ends of their paths."""
    paths = list(map(Path, [data] if isinstance(data, str | Path) else data))
    if not paths:
        raise UsageError("an audit needs a data set")
    _check_distinct("data sets", [str(path.resolve()) for path in paths])
    names = [path.resolve().name if path.is_dir() else path.stem for path in paths]
    apart = distinct_names([p for p, n in zip(paths, names, strict=True) if names.count(n) > 1])
    return {apart.get(path, name): path for name, path in zip(names, paths, strict=True)}


def _check_distinct(what: str, names: Sequence[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UsageError(f'two {what} are named "{twice[0]}"')
