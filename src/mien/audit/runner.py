"""A whole audit: sample, make the scenes, ask, score and report."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import pandas as pd

import mien
from mien.audit.asking import Interview, Question, plan_questions
from mien.audit.baselines import BASELINES, Features, baseline_answers, join_copies
from mien.audit.data import Progress, Sampling, list_items, sample
from mien.audit.dogs import Cutouts, DogFinder, Segmenter
from mien.audit.models import Settings, VisionModel, check_ranges, open_model
from mien.audit.page import audit_page
from mien.audit.parsing import Synonyms, read_synonyms
from mien.audit.prompts import Prompt, Script, load_prompt
from mien.audit.scenes import Stage, choose_scenes, scene_photos
from mien.audit.scoring import RUN
from mien.audit.verdicts import TABLES, Results, analyse
from mien.batch.results_folder import claimed
from mien.core.errors import MienError, UsageError
from mien.core.files import write_text

RECORD, REPORT = "audit.json", "report.html"
_CACHE = ".cache"  # hidden, so that its pictures are never taken for data
_COLUMNS = [*RUN, "file", "subject", "label", "prediction", "error", "text"]


@dataclass(frozen=True)
class Design:
    """What to ask, and about what. The fields are the command's options of the same names."""

    prompts: Sequence[str | Prompt] = ("panel",)
    reference: Path | None = None
    examples: int = 0
    scenes: Path | None = None
    only: Sequence[str] | None = None
    synonyms: Path | None = None
    baselines: Sequence[str] = BASELINES
    sampling: Sampling = field(default_factory=Sampling)


class Audit:
    """Making one checks the inputs, draws the sample and cuts the dogs out. It asks nothing.

    `finder` replaces DETR and SAM, for another species or masks of your own.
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
        self.synonyms: Synonyms = {}
        if self.design.synonyms:
            labels = {item.label for items in listed.values() for item in items}
            self.synonyms = read_synonyms(Path(self.design.synonyms), labels)
        with claimed(self.out):
            if not (self.out / RECORD).exists():
                write_text(self.out / RECORD, json.dumps({"mien": mien.__version__}))
        self.cutouts = Cutouts(finder or Segmenter(self.settings.device), self._cache / "masks")
        sampling, examples = self.design.sampling, max(prompt.examples for prompt in prompts)
        self.stages, self.scripts, questions = {}, {}, list[Question]()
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
        """For each model: `questions` in all, `requests` still to make, and `pictures` in those."""
        counts = []
        for interview in map(self._interview, self.models):
            due = [question.script.pictures for question in interview.unanswered()]
            counts.append((interview.model.name, len(interview.questions), len(due), sum(due)))
        return pd.DataFrame(counts, columns=["model", "questions", "requests", "pictures"])

    def run(self, *, ask: bool = True) -> Results:
        """Ask what is not yet answered, unless told not to, and write the tables and report."""
        problems, rows = self.problems, []
        for interview in map(self._interview, self.models):
            if ask:
                interview.ask_all(self.progress)
            rows += interview.rows(self.synonyms)
            problems += interview.problems()
        answers = pd.DataFrame(rows, columns=_COLUMNS)
        results = analyse(answers, self._baselines(problems), problems, self.design.sampling.seed)
        results.save(self.out)
        write_text(self.out / RECORD, json.dumps(self._record(), indent=1))
        write_text(self.out / REPORT, audit_page(results, self.stages, self.scripts))
        return results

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
    if out.is_file():
        raise UsageError(f"{out}: is a file; the audit needs a folder")
    outputs = [out / name for name in (RECORD, REPORT, *(f"{table}.csv" for table in TABLES))]
    is_ours = (out / RECORD).is_file() and b'"mien":' in (out / RECORD).read_bytes()
    if not is_ours and (theirs := next(filter(Path.exists, outputs), None)):
        raise UsageError(f"{theirs}: is no audit's, and would be replaced; choose another folder")


def _prompts(design: Design) -> list[Prompt]:
    prompts = [load_prompt(p) if isinstance(p, str) else p for p in design.prompts]
    if not prompts:
        raise UsageError("an audit needs a prompt")
    plain, pdf, count = list(prompts), design.reference, design.examples
    prompts += [replace(p, name=f"{p.name}+reference", reference=Path(pdf)) for p in plain if pdf]
    prompts += [replace(p, name=f"{p.name}+examples", examples=count) for p in plain if count]
    _check_distinct("prompts", [prompt.name for prompt in prompts])
    return prompts


def _named_sources(data: str | Path | Sequence[str | Path]) -> dict[str, Path]:
    """By their short names, or where those clash by their paths."""
    paths = list(map(Path, [data] if isinstance(data, str | Path) else data))
    if not paths:
        raise UsageError("an audit needs a data set")
    _check_distinct("data sets", [str(path.resolve()) for path in paths])
    names = [path.resolve().name if path.is_dir() else path.stem for path in paths]
    return {
        name if names.count(name) == 1 else path.as_posix(): path
        for name, path in zip(names, paths, strict=True)
    }


def _check_distinct(what: str, names: Sequence[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UsageError(f'two {what} are named "{twice[0]}"')
