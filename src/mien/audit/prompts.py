"""What models are asked. The design is that of Martvel et al. (2025); the wording is ours."""

from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

from mien.audit.data import Dataset
from mien.audit.models import Turn
from mien.audit.parsing import read_settings, read_toml
from mien.audit.pictures import digest, load_picture, picture_digest
from mien.core.errors import InputError, UsageError, require
from mien.core.files import check_file
from mien.media.frames import Image

SYSTEMS = {
    "none": "",
    "dog": "Answer as a dog would.",
    "expert": "You are a specialist in dog behaviour.",
    "panel": (
        "Three specialists in dog behaviour work on the question together. In each round, each "
        "sets down one step of reasoning for the others to read. One who sees a mistake of their "
        "own drops out. The rounds go on until those who remain are certain."
    ),
}
TASK = "The dog in this picture is in one of {count} states: {classes}. Which one?"
FORMAT = (
    'Begin with "Prediction:" and the state in one word. '
    'Then write "Reasoning:" and the visible signs that led you to it.'
)
MODIFIERS = {
    "forced": {"forcing": "Choose a state even when you are in doubt."},
    "brief": {"format": "Answer with one word."},
    "letters": {
        "task": "What is the dog's emotion?\nChoices:\n{choices}\nAnswer with the letter.",
        "format": "",
    },
}
REFERENCE_NOTE = "These pages are about the expressions and emotions of dogs. Let them guide you."
MAX_PAGES, PAGE_SIDE = 50, 1400


@dataclass(frozen=True)
class Prompt:
    """The wording of a question. Texts may hold {classes}, {count} and {choices} (lettered lines).

    Attributes:
        name: Its name in tables.
        system: The system message.
        task: The question.
        format: What follows it, on the form of the answer.
        forcing: A last line, such as one that demands an answer.
        reference: A PDF of up to 50 pages, which are attached as pictures.
        reference_note: What is said of those pages.
        examples: How many labelled pictures of each class are shown first.

    Examples:
        >>> Prompt("short", task="Is this dog {classes}?", format="One word.").examples
        0
    """

    name: str
    system: str = ""
    task: str = TASK
    format: str = FORMAT
    forcing: str = ""
    reference: Path | None = None
    reference_note: str = REFERENCE_NOTE
    examples: int = 0


def load_prompt(spec: str) -> Prompt:
    """A built-in prompt such as "panel+forced", a .toml file of fields, or a .txt file's text.

    >>> load_prompt("expert+brief").format
    'Answer with one word.'
    """
    if Path(spec).suffix.lower() in (".toml", ".txt"):
        return _read_prompt(Path(spec))
    system, *modifiers = spec.lower().split("+")
    if system not in SYSTEMS or set(modifiers) - MODIFIERS.keys():
        raise UsageError(
            f'no prompt "{spec}". Give a .toml or .txt file, or one of {", ".join(SYSTEMS)}, '
            "followed if you like by +forced, +brief or +letters"
        )
    changes: dict = {key: text for name in modifiers for key, text in MODIFIERS[name].items()}
    return Prompt(spec.lower(), SYSTEMS[system], **changes)


def _read_prompt(path: Path) -> Prompt:
    is_toml = path.suffix.lower() == ".toml"
    fields = read_toml(path) if is_toml else {"task": read_settings(path), "format": ""}
    for key, value in fields.items():
        if key not in Prompt.__dataclass_fields__:
            known = ", ".join(Prompt.__dataclass_fields__)
            raise InputError(f'{path}: unknown field "{key}". The fields are: {known}')
        if key == "examples" and (type(value) is not int or value < 0):
            raise InputError(f"{path}: examples must be a whole number, not {value!r}")
        if key != "examples" and not isinstance(value, str):
            raise InputError(f"{path}: {key} must be text in quotes, not {value!r}")
    if "reference" in fields:
        fields["reference"] = path.parent / fields["reference"]
    if not fields.get("task", TASK).strip():
        raise InputError(f"{path}: the task is empty")
    return Prompt(**{"name": path.stem, **fields})


def pdf_pages(path: Path) -> list[Image]:
    """Pages as pictures: the one form of a PDF that every model takes, and it keeps the figures."""
    check_file(path)
    pdfium = require("pypdfium2", extra="audit")
    try:
        with pdfium.PdfDocument(path) as document:
            if len(document) > MAX_PAGES:
                raise InputError(f"{path}: {len(document)} pages is over the limit of {MAX_PAGES}")
            return [
                page.render(PAGE_SIDE / max(page.get_size()), rev_byteorder=True)
                .to_numpy()[..., :3]
                .copy()
                for page in document
            ]
    except pdfium.PdfiumError as error:
        raise InputError(f"{path}: cannot be read as a PDF: {error}") from error


class Script:
    """A prompt made ready for one data set: all of a conversation but its last picture."""

    def __init__(self, prompt: Prompt, dataset: Dataset) -> None:
        choices = {c: f"{k}. {c}" for k, c in zip(ascii_uppercase, dataset.classes, strict=False)}
        self.lettered = "{choices}" in prompt.system + prompt.task + prompt.format

        def fill(text: str) -> str:
            text = text.replace("{count}", str(len(dataset.classes)))
            text = text.replace("{choices}", "\n".join(choices.values()))
            return text.replace("{classes}", ", ".join(dataset.classes))

        self.name, self.system = prompt.name, fill(prompt.system)
        self.question = fill(" ".join(filter(None, (prompt.task, prompt.format, prompt.forcing))))
        self._reference: list[str | Image] = (
            [*pdf_pages(Path(prompt.reference)), prompt.reference_note] if prompt.reference else []
        )
        lead = "Prediction: " if "Prediction:" in self.question else ""
        self._examples = [
            turn
            for item in dataset.examples[: prompt.examples * len(dataset.classes)]
            for turn in (
                Turn("user", [load_picture(item.path), self.question]),
                Turn("assistant", [lead + (choices[item.label] if self.lettered else item.label)]),
            )
        ]
        self.pictures = 1 + len(self._reference[:-1]) + len(self._examples) // 2  # in a request
        self.digest = digest(
            [
                (turn.role, [p if isinstance(p, str) else picture_digest(p) for p in turn.parts])
                for turn in self._turns([self.question])
            ]
        )

    def about(self, picture: Image) -> list[Turn]:
        """The whole conversation."""
        return self._turns([picture, self.question])

    def _turns(self, last: list[str | Image]) -> list[Turn]:
        first, *rest = [*self._examples, Turn("user", last)]
        system = [Turn("system", [self.system])] if self.system else []
        return [*system, Turn("user", [*self._reference, *first.parts]), *rest]
