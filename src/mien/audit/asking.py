"""Put every question to a model, a few at a time, and keep each answer so as never to ask twice.

Raw answers are small JSON files, written as they arrive. The limit on a reply's length is not in
their key, so raising it asks again only where a reply was cut off.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from mien.audit.data import Item, Progress, stepped
from mien.audit.models import COMPLETE, ModelUnusableError, Reply, VisionModel
from mien.audit.parsing import Synonyms, parse_answer, spell_out_letter
from mien.audit.pictures import digest, picture_digest
from mien.audit.prompts import Script
from mien.audit.scenes import REPEAT, Stage
from mien.batch.results_folder import without_folders
from mien.core.errors import MienError
from mien.core.files import write_text

FAILURES_IN_A_ROW = 10  # then the endpoint is taken to be down
_REMEDIES = {
    "not_asked": "not asked (run again to ask)",
    "failed": "failed (run again to retry)",
    "cut_off": "cut off (raise --max-tokens)",
    "filtered": "filtered (--retry-failed asks again)",
    "empty": "empty (--retry-failed asks again)",
}


@dataclass(frozen=True)
class Question:
    """One prompt about one picture in one scene. The picture is made again when it is needed."""

    stage: Stage
    item: Item
    scene: str
    script: Script
    picture: str  # its digest


def plan_questions(
    stage: Stage, scripts: Sequence[Script], progress: Progress
) -> Iterator[Question]:
    """Every question about a data set, those on one picture side by side."""
    for item in stepped(stage.dataset.items, f"Making scenes of {stage.dataset.name}", progress):
        for scene, picture in stage.show(item):
            name = picture_digest(picture)
            yield from (Question(stage, item, scene, script, name) for script in scripts)


@dataclass
class Interview:
    """One model's questions. `replies` holds this run's, failed ones too, which are not stored."""

    model: VisionModel
    questions: Sequence[Question]
    folder: Path
    max_tokens: int
    retry_failed: bool
    replies: dict[Path, Reply] = field(default_factory=dict)
    stopped_by: str = ""
    _failures: int = 0

    def unanswered(self) -> list[Question]:
        """The requests still to be made. Equal pictures share one."""
        return list({self._path(q): q for q in self.questions if not self._stored(q)}.values())

    def ask_all(self, progress: Progress) -> None:
        """Ask until all are answered or the model proves unusable."""
        if not (due := self.unanswered()):
            return
        try:
            self.model.prepare()
        except MienError as error:
            self.stopped_by = str(error)
            return
        self._picture = lru_cache(maxsize=2)(Stage.picture)  # several prompts ask about each
        # Leaving the block, by Ctrl-C too, waits for the requests under way: they are paid for.
        with (
            closing(self.model),
            ThreadPoolExecutor(self.model.concurrency) as pool,
            closing(pool.map(self._ask, due)) as finished,  # type: ignore[type-var]
        ):
            for _ in stepped(due, f"Asking {self.model.name}", progress):
                next(finished)

    def rows(self, synonyms: Synonyms) -> Iterator[dict[str, object]]:
        """Each answer and the class that it gives."""
        for question in self.questions:
            text, status = self._reply(question)
            classes, item = question.stage.dataset.classes, question.item
            spelled = spell_out_letter(text, classes) if question.script.lettered else text
            given = parse_answer(spelled, classes, synonyms=synonyms) if status == "ok" else None
            row = {"subject": item.group, "label": item.label, "prediction": given, "text": text}
            yield {**self._about(question), **row, "error": "" if status in COMPLETE else status}

    def problems(self) -> list[str]:
        """Why the model was given up, and what to do about the answers that cannot be scored."""
        replies = list(map(self._reply, self.questions))
        counts = Counter(reply.status for reply in replies)
        parts = [f"{n} {_REMEDIES[kind]}" for kind, n in counts.items() if kind in _REMEDIES]
        cause = next((f". The first failure: {t}" for t, kind in replies if kind == "failed"), "")
        note = f"{self.model.name}: of {len(replies)} answers, {', '.join(parts)}{cause}"
        return [text for text in (self.stopped_by, note if parts else "") if text]

    def _ask(self, question: Question) -> None:
        if self.stopped_by:
            return
        picture = self._picture(question.stage, question.item, question.scene)
        try:
            reply = self.model.ask(question.script.about(picture))
        except ModelUnusableError as error:
            self.stopped_by = str(error)
            return
        if reply.status == "failed":  # its text is an error's, and goes into the results
            reply = reply._replace(text=without_folders(reply.text))
        self.replies[self._path(question)] = reply
        self._failures = self._failures + 1 if reply.status == "failed" else 0
        if reply.status != "failed":
            record = {**self._about(question), **reply._asdict(), "max_tokens": self.max_tokens}
            write_text(self._path(question), json.dumps(record, indent=1))
        elif self._failures >= FAILURES_IN_A_ROW:
            self.stopped_by = f"{self.model.name}: requests keep failing; the last: {reply.text}"

    def _reply(self, question: Question) -> Reply:
        fresh = self.replies.get(self._path(question))
        return fresh or self._stored(question) or Reply("", "not_asked")

    def _stored(self, question: Question) -> Reply | None:
        """The stored reply, unless it is to be asked for again."""
        for identity in (self.model.identity, *self.model.equals):
            with suppress(FileNotFoundError, ValueError):
                record = json.loads(self._path(question, identity).read_bytes())
                status, room = record["status"], record["max_tokens"]
                has_more_room = status == "cut_off" and self.max_tokens > room
                if status in COMPLETE or not (self.retry_failed or has_more_room):
                    return Reply(record["text"], status)
        return None

    def _path(self, question: Question, identity: Sequence[object] = ()) -> Path:
        asked = question.script.digest, question.picture, question.scene == REPEAT
        key = digest(identity or self.model.identity, *asked)
        return self.folder / key[:2] / f"{key}.json"

    def _about(self, question: Question) -> dict[str, str]:
        run = {"dataset": question.stage.dataset.name, "model": self.model.name}
        return dict(run, prompt=question.script.name, scene=question.scene, file=question.item.name)
