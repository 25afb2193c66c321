"""The models that can be audited: a function, a local network or an OpenAI-compatible address."""

import base64
import gc
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

import numpy as np
import PIL.Image
from jinja2 import TemplateError

from mien.audit.dogs import network, pretrained
from mien.audit.pictures import encode, picture_digest
from mien.core.errors import MienError, UsageError, require
from mien.core.files import walk_files
from mien.media.frames import Image

# "failed": no reply came. "refusal": the endpoint itself marked the reply as one.
Status = Literal["ok", "refusal", "cut_off", "filtered", "empty", "failed", "not_asked"]
COMPLETE = ("ok", "refusal")

# Each provider's address, and the variable that holds its key.
PROVIDERS = {
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "gemini": ("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "ollama": ("http://localhost:11434/v1", ""),
}
_ENDINGS: dict[str | None, Status] = {
    **dict.fromkeys((None, "", "stop", "eos", "eos_token", "end_turn"), "ok"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "cut_off"),
}
_LIMITS = {
    "max_tokens": (1, 10**6),
    "temperature": (0, 2),
    "concurrency": (1, 256),
    "retries": (0, 100),
    "timeout": (0.01, 86400),
}
_HUB_NAME = re.compile(r"[\w.-]+/[\w.-]+")
_FATAL = (401, 402, 403, 404)  # a wrong key or name, or no credit
_PLAIN_HEADERS = ("accept", "content-type", "user-agent", "authorization")


class Turn(NamedTuple):
    """One message: its texts and pictures in order."""

    role: Literal["system", "user", "assistant"]
    parts: Sequence[str | Image]


class Reply(NamedTuple):
    """A model's raw text, or for a failed request its cause."""

    text: str
    status: Status = "ok"


class ModelUnusableError(MienError):
    """No further request to this model can succeed: a wrong key or name, or no credit."""


@dataclass(frozen=True)
class Settings:
    """How models are asked. An audit refuses a setting that none of its models would use.

    Attributes:
        max_tokens: The longest reply, in tokens.
        temperature: 0 to 2. None is 0 (greedy) for local models and Ollama, and otherwise the
            endpoint's own.
        concurrency: Requests to an endpoint at once.
        retries: Further tries after a time-out, a 429 or a server error.
        timeout: Seconds to wait for one reply from an endpoint.
        device: "cpu" or "cuda", for local models and the networks that find and describe dogs.
        split_images: Let a local model of SmolVLM's kind cut pictures into tiles.

    Examples:
        >>> Settings(temperature=0.2, concurrency=1).max_tokens
        2048
    """

    max_tokens: int = 2048
    temperature: float | None = None
    concurrency: int = 4
    retries: int = 5
    timeout: float = 300.0
    device: str = "cpu"
    split_images: bool = False

    def __post_init__(self) -> None:
        check_ranges(self, _LIMITS)
        if self.device not in ("cpu", "cuda"):
            raise UsageError(f'device must be cpu or cuda, not "{self.device}"')


def check_ranges(options: object, limits: Mapping[str, tuple[float, float]]) -> None:
    """Raise unless each option that is set lies within its limits."""
    for name, (low, high) in limits.items():
        if (value := getattr(options, name)) is not None and not low <= value <= high:
            raise UsageError(f"{name} must be from {low} to {high}, not {value}")


class VisionModel:
    """Anything that answers questions about pictures."""

    name: str  # in tables
    identity: Sequence[object]  # JSON values that change whenever its answers could
    temperature: float | None = None  # the one that it is asked at, if mien sets it
    concurrency = 1  # how many questions it may be asked at once
    equals: Sequence[Sequence[object]] = ()  # other identities whose stored answers are its own

    def prepare(self) -> None:
        """Raise if it cannot be asked. Called only when there is something to ask."""

    def ask(self, turns: Sequence[Turn]) -> Reply:
        """Answer the last turn."""
        raise NotImplementedError

    def close(self) -> None:
        """Free what `prepare` took."""


class FunctionModel(VisionModel):
    """Audit any classifier: a function from an RGB picture to a class name or other text.

    Args:
        name: Its name in tables. Answers are stored under it, so rename a changed function.
        function: Takes a uint8 (row, column, RGB) picture. It never sees the prompt.
        concurrency: How many threads may call it at once.

    Examples:
        >>> FunctionModel("brightness", lambda rgb: "happy" if rgb.mean() > 110 else "sad").name
        'brightness'
    """

    def __init__(self, name: str, function: Callable[[Image], str], concurrency: int = 1) -> None:
        self.name, self.function, self.concurrency = name, function, concurrency
        self.identity = ("function", name)

    def ask(self, turns: Sequence[Turn]) -> Reply:
        return Reply(self.function(_pictures(turns)[-1].copy()))


def _pictures(turns: Sequence[Turn]) -> list[Image]:
    return [part for turn in turns for part in turn.parts if not isinstance(part, str)]


def _message(turn: Turn, picture: Callable[[Image], dict]) -> dict[str, Any]:
    parts = [{"type": "text", "text": p} if isinstance(p, str) else picture(p) for p in turn.parts]
    return {"role": turn.role, "content": parts}


class LocalModel(VisionModel):
    """`source` is a model on the hub, or a folder, of which results show only the name."""

    def __init__(self, source: str, settings: Settings) -> None:
        self.source, self.settings, folder = source, settings, Path(source)
        is_path = folder.is_dir() or not _HUB_NAME.fullmatch(source)
        self.name = Path(os.path.abspath(folder)).name if is_path else source  # noqa: PTH100
        files = [(p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in walk_files(folder)]
        self.temperature = settings.temperature or 0
        self.identity = (source, files, self.temperature, settings.split_images)

    def prepare(self) -> None:
        self._processor = pretrained("AutoProcessor", self.source)
        if not getattr(self._processor, "chat_template", None):
            raise ModelUnusableError(f"{self.name}: not a chat model that takes pictures")
        if hasattr(self._processor.image_processor, "do_image_splitting"):
            self._processor.image_processor.do_image_splitting = self.settings.split_images
        elif self.settings.split_images:
            raise ModelUnusableError(f"{self.name}: has no switch for tiles; omit --split-images")
        self._network = network("AutoModelForImageTextToText", self.source, self.settings.device)
        self._remember_last_pictures()

    def close(self) -> None:
        del self._network
        gc.collect()  # the next model may need the memory

    def ask(self, turns: Sequence[Turn]) -> Reply:
        try:
            return self._generate(turns)
        except (RuntimeError, ValueError, TemplateError) as error:  # such as too little memory
            return Reply(f"{type(error).__name__}: {error}"[:300], "failed")

    def _generate(self, turns: Sequence[Turn]) -> Reply:
        pictures = _pictures(turns)
        self._shown = list(map(picture_digest, pictures))
        chat, start = self._chat_text(turns), self._processor.tokenizer.bos_token
        inputs = self._processor(
            text=chat,
            add_special_tokens=not (start and chat.startswith(start)),  # or it would start twice
            images=list(map(PIL.Image.fromarray, pictures)),
            return_tensors="pt",
        ).to(self._network.device, self._network.dtype)
        heat = self.temperature
        how = {"do_sample": True, "temperature": heat} if heat else {"do_sample": False}
        tokens = self._network.generate(**inputs, **how, max_new_tokens=self.settings.max_tokens)
        new = tokens[0, inputs["input_ids"].shape[1] :].tolist()
        text = self._processor.decode(new, skip_special_tokens=True).strip()
        ended = new[-1] in np.ravel(self._network.generation_config.eos_token_id)
        if len(new) >= self.settings.max_tokens and not ended:
            return Reply(text, "cut_off")
        return Reply(text, "ok" if text else "empty")

    def _chat_text(self, turns: Sequence[Turn]) -> str:
        messages = [_message(turn, lambda picture: {"type": "image"}) for turn in turns]
        text: str = self._processor.apply_chat_template(messages, add_generation_prompt=True)
        first = turns[0]
        if first.role == "system" and str(first.parts[0]).strip() not in text:
            # Some templates drop a system message without a word.
            merged = Turn("user", [f"{first.parts[0]}\n\n", *turns[1].parts])
            return self._chat_text([merged, *turns[2:]])
        return text

    def _remember_last_pictures(self) -> None:
        """Seeing takes most of a short answer's time; do it once for all prompts on a picture."""
        inner, last = self._network.base_model, dict[str, Any]()
        if not (see := getattr(inner, "get_image_features", None)):
            return

        @wraps(see)  # generate() reads the signature
        def see_once(*arguments: Any, **options: Any) -> Any:
            if last.get("shown") != self._shown:
                last.update(features=see(*arguments, **options), shown=self._shown)
            return last["features"]

        inner.get_image_features = see_once


def open_model(spec: str, settings: Settings | None = None) -> VisionModel:
    """The model named `provider:NAME`, `NAME@URL`, `NAME@URL#KEY_VARIABLE` or `hf:NAME`.

    Nothing is loaded or contacted until there is a question to ask.
    """
    settings = settings or Settings()
    if custom := re.fullmatch(r"(.+?)@(https?://[^#]+)(?:#(.*))?", spec):
        name, url, variable = custom.groups("")
        _check_address(name, url, variable)
        url = url.rstrip("/").removesuffix("/chat/completions")
        return Endpoint(f"{name}@{urlsplit(url).netloc}", name, url, variable, settings)
    provider, _, name = spec.partition(":")
    if name and provider.lower() in PROVIDERS:
        return Endpoint(spec, name, *PROVIDERS[provider.lower()], settings)
    if name and provider.lower() == "hf":
        return LocalModel(name, settings)
    if _HUB_NAME.fullmatch(spec) or (spec and Path(spec).is_dir()):
        return LocalModel(spec, settings)
    raise UsageError(
        "a model is named openai:NAME, gemini:NAME, ollama:NAME, NAME@http://HOST/v1, "
        "or hf:OWNER/NAME for one on this computer"
    )


def _check_address(name: str, url: str, variable: str) -> None:
    """The messages leave out what was typed, since it may be a key."""
    if "@" in url or "?" in url or not re.fullmatch(r"[A-Z][A-Z0-9_]*|", variable):
        raise UsageError(
            f"{name}: keys are read from the environment only. Write NAME@URL#VARIABLE, with "
            "the variable's name in capitals, and no password or query in the address"
        )
    with suppress(ValueError):
        if urlsplit(url).hostname and urlsplit(url).port != 0:
            return
    raise UsageError(f"{name}: the address is not valid")


class Endpoint(VisionModel):
    """The official client retries time-outs, 429s and server errors, and honours Retry-After."""

    def __init__(self, name: str, model: str, url: str, variable: str, settings: Settings) -> None:
        self.name, self.model, self.url, self.variable = name, model, url, variable
        self.settings, self.concurrency = settings, settings.concurrency
        # Sent none, Ollama samples at 1, whatever the model's own file says.
        is_ollama = urlsplit(url).port == urlsplit(PROVIDERS["ollama"][0]).port
        is_unset = settings.temperature is None
        self.temperature = 0.0 if is_ollama and is_unset else settings.temperature
        self.identity = (model, url, self.temperature)
        self.equals = [(model, url, None)] if is_ollama and self.temperature == 1 else []
        # Other servers may ignore OpenAI's newer name for the limit, and some refuse both at once.
        self._limit = "max_completion_tokens" if url == PROVIDERS["openai"][0] else "max_tokens"

    def prepare(self) -> None:
        self._key = os.environ.get(self.variable, "").strip() if self.variable else ""
        if self.variable and not re.fullmatch(r"[!-~]+", self._key):
            where = self.variable if self.variable.endswith(("KEY", "TOKEN")) else "that you named"
            raise ModelUnusableError(
                f"{self.name}: put its key in the environment variable {where}"
            )
        self._openai = require("openai", extra="audit")
        self._client = self._openai.OpenAI(
            api_key=self._key or "none",
            base_url=self.url,
            max_retries=self.settings.retries,
            timeout=self.settings.timeout,
        )
        self._headers: dict[str, Any] = {"Authorization": f"Bearer {self._key or 'none'}"}
        if self.url != PROVIDERS["openai"][0]:
            # The client adds OpenAI account details from the environment; they are for it alone.
            private = (h for h in self._client.default_headers if h.lower() not in _PLAIN_HEADERS)
            self._headers |= dict.fromkeys(private, self._openai.Omit())

    def close(self) -> None:
        self._client.close()

    def ask(self, turns: Sequence[Turn]) -> Reply:
        options: dict[str, Any] = {self._limit: self.settings.max_tokens}
        options |= {} if self.temperature is None else {"temperature": self.temperature}
        messages = list(map(_http_message, turns))
        try:
            completion = self._client.chat.completions.create(
                model=self.model, messages=messages, extra_headers=self._headers, **options
            )
        except (self._openai.APIError, ValueError) as error:
            status, (code, reason) = getattr(error, "status_code", 0), _read_error(error)
            if "max_tokens" in options and status == 400 and "max_completion_tokens" in reason:
                self._limit = "max_completion_tokens"  # an OpenAI model behind another address
                return self.ask(turns)
            cause = self._redacted(f"error {status}: {reason}" if status else reason)[:300]
            is_bad_key = status == 400 and "api key" in reason.lower()  # as Gemini reports it
            if status in _FATAL or is_bad_key or code == "insufficient_quota":
                raise ModelUnusableError(f"{self.name}: {cause}") from None
            filtered = code in ("content_filter", "content_policy_violation")
            return Reply(cause, "filtered" if filtered else "failed")
        reply = _read_completion(completion)
        return reply._replace(text=self._redacted(reply.text))

    def _redacted(self, text: str) -> str:
        # A short key is a placeholder, and may well be part of an ordinary word.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _http_message(turn: Turn) -> dict[str, Any]:
    if len(turn.parts) == 1 and isinstance(turn.parts[0], str):
        return {"role": turn.role, "content": turn.parts[0]}
    return _message(turn, _data_url)


def _data_url(picture: Image) -> dict[str, Any]:
    url = f"data:image/jpeg;base64,{base64.b64encode(encode(picture)).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _read_error(error: Exception) -> tuple[object, str]:
    """Its code and its reason. Gemini wraps both in a list, which the client leaves unread."""
    body = getattr(error, "body", None)
    if isinstance(body, list) and body and isinstance(body[0], dict):
        body = body[0].get("error", body[0])
    details = body if isinstance(body, dict) else {}
    return details.get("code"), str(details.get("message") or error)


def _read_completion(completion: Any) -> Reply:
    """The client does not validate replies, and a proxy can answer 200 with anything."""
    choices = getattr(completion, "choices", None)
    if not isinstance(choices, list):
        return Reply(f"not a chat completion: {completion}", "failed")
    if not choices:
        return Reply("", "empty")
    message = getattr(choices[0], "message", None)
    text = getattr(message, "content", None) or ""
    ending = getattr(choices[0], "finish_reason", None)
    if not isinstance(text, str) or ending in ("error", "abort"):
        return Reply(f"the reply broke off or is not text: {text}", "failed")
    if (status := _ENDINGS.get(ending and ending.lower(), "filtered")) != "ok":
        return Reply(text, status)
    if refusal := getattr(message, "refusal", None):
        return Reply(str(refusal), "refusal")
    return Reply(text, "ok" if text.strip() else "empty")
