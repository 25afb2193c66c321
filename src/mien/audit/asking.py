"""Put every question to a model, a few at a time, and never one that it has answered."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field

from mien.audit.data import Item
from mien.audit.models import ModelUnusableError, Reply, VisionModel
from mien.audit.pictures import digest, picture_digest
from mien.audit.prompts import Script
from mien.audit.scenes import REPEAT, Stage
from mien.audit.store import AnswerStore
from mien.core.errors import MienError
from mien.media.frames import Image

Progress = Callable[[str, float], None]

FAILURES_IN_A_ROW = 10  # then the endpoint is taken to be down


@dataclass(frozen=True)
class Question:
    """One prompt about one picture in one scene. The picture is made again when it is needed."""

    stage: Stage
    item: Item
    scene: str
    script: Script
    picture: str  # its digest

    def key(self, model: VisionModel) -> str:
        """Names the answer in the store."""
        return digest(model.identity, self.script.digest, self.picture, self.scene == REPEAT)

    def about(self, model: VisionModel) -> dict[str, str]:
        """The columns that say which answer this is."""
        return {
            "dataset": self.stage.dataset.name,
            "model": model.name,
            "prompt": self.script.name,
            "scene": self.scene,
            "file": self.item.name,
        }


def plan_questions(stage: Stage, scripts: Sequence[Script], progress: Progress) -> list[Question]:
    """Every question about a data set, those on one picture side by side."""
    questions, items = [], stage.dataset.items
    for done, item in enumerate(items):
        progress(f"Making scenes of {stage.dataset.name}", done / len(items))
        for scene, picture in stage.show(item):
            name = picture_digest(picture)
            questions += [Question(stage, item, scene, script, name) for script in scripts]
    return questions


def unanswered(
    model: VisionModel, questions: Sequence[Question], store: AnswerStore
) -> dict[str, Question]:
    """The requests still to be made, by key. Equal pictures share one."""
    return {key: q for q in questions if store.get(key := q.key(model)) is None}


@dataclass
class Interview:
    """One model's requests. `replies` holds this run's, failed ones too, which are not stored."""

    model: VisionModel
    store: AnswerStore
    replies: dict[str, Reply] = field(default_factory=dict)
    stopped_by: str = ""
    _failures: int = 0

    def ask_all(self, questions: dict[str, Question], progress: Progress) -> None:
        """Ask until all are answered or the model proves unusable."""
        try:
            self.model.prepare()
        except MienError as error:
            self.stopped_by = str(error)
            return
        running: set[Future[None]] = set()
        # Leaving the block, by Ctrl-C too, waits for the requests under way: they are paid for.
        with closing(self.model), ThreadPoolExecutor(self.model.concurrency) as pool:
            for key, question, picture in _with_pictures(questions):
                if len(running) >= self.model.concurrency:
                    finished, running = wait(running, return_when=FIRST_COMPLETED)
                    for future in finished:
                        future.result()
                if self.stopped_by:
                    break
                progress(f"Asking {self.model.name}", len(self.replies) / len(questions))
                running.add(pool.submit(self._ask, key, question, picture))
            for future in running:
                future.result()

    def reply(self, question: Question) -> Reply:
        """This run's reply, or the stored one."""
        key = question.key(self.model)
        return self.replies.get(key) or self.store.get(key) or Reply("", "not_asked")

    def _ask(self, key: str, question: Question, picture: Image) -> None:
        try:
            reply = self.model.ask(question.script.about(picture))
        except ModelUnusableError as error:
            self.stopped_by = str(error)
            return
        self.replies[key] = reply
        if reply.status != "failed":
            self._failures = 0
            self.store.put(key, reply, question.about(self.model))
            return
        self._failures += 1
        if self._failures >= FAILURES_IN_A_ROW:
            self.stopped_by = f"{self.model.name}: requests keep failing; the last: {reply.text}"


def _with_pictures(questions: dict[str, Question]) -> Iterator[tuple[str, Question, Image]]:
    last = None
    for key, question in questions.items():
        if question.picture != last:
            ((_, picture),) = question.stage.show(question.item, [question.scene])
            last = question.picture
        yield key, question, picture
