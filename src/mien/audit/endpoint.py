"""A model behind an OpenAI-compatible address, and the names by which users choose models."""

import base64
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mien.audit.local import LocalModel
from mien.audit.models import ModelUnusableError, Reply, Settings, Status, Turn, VisionModel
from mien.audit.pictures import encode
from mien.core.errors import UsageError, require
from mien.media.frames import Image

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
_PLAIN_HEADERS = ("accept", "content-type", "user-agent", "authorization")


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
    if re.fullmatch(r"[\w.-]+/[\w.-]+", spec) or (spec and Path(spec).is_dir()):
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
    try:
        valid = urlsplit(url).hostname and urlsplit(url).port != 0
    except ValueError:
        valid = False
    if not valid:
        raise UsageError(f"{name}: the address is not valid")


class Endpoint:
    """The official client retries time-outs, 429s and server errors, and honours Retry-After."""

    def __init__(self, name: str, model: str, url: str, variable: str, settings: Settings) -> None:
        self.name, self.model, self.url, self.variable = name, model, url, variable
        self.settings, self.concurrency = settings, settings.concurrency
        self.identity = (model, url, settings.temperature)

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
        heat = self.settings.temperature
        try:
            completion = self._client.chat.completions.create(
                model=self.model,
                messages=list(map(_message, turns)),
                max_completion_tokens=self.settings.max_tokens,
                extra_headers=self._headers,
                **({} if heat is None else {"temperature": heat}),
            )
        except (self._openai.APIError, ValueError) as error:
            cause, code = self._redacted(str(error))[:300], getattr(error, "code", None)
            if (
                getattr(error, "status_code", 0) in (401, 402, 403, 404)
                or code == "insufficient_quota"
            ):
                raise ModelUnusableError(f"{self.name}: {cause}") from None
            filtered = code in ("content_filter", "content_policy_violation")
            return Reply(cause, "filtered" if filtered else "failed")
        text, status = _read_completion(completion)
        return Reply(self._redacted(text), status)

    def _redacted(self, text: str) -> str:
        # A short key is a placeholder, and may well be part of an ordinary word.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _message(turn: Turn) -> dict[str, Any]:
    only_text = len(turn.parts) == 1 and isinstance(turn.parts[0], str)
    return {"role": turn.role, "content": turn.parts[0] if only_text else [*map(_part, turn.parts)]}


def _part(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    url = f"data:image/jpeg;base64,{base64.b64encode(encode(part)).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _read_completion(completion: Any) -> Reply:
    """The client does not validate replies, and a proxy can answer 200 with anything."""
    choices = getattr(completion, "choices", None)
    if not isinstance(choices, list):
        return Reply(f"not a chat completion: {completion}", "failed")
    if not choices:
        return Reply("", "empty")
    message = getattr(choices[0], "message", None)
    text, ending = (
        getattr(message, "content", None) or "",
        getattr(choices[0], "finish_reason", None),
    )
    if not isinstance(text, str) or ending in ("error", "abort"):
        return Reply(f"the reply broke off or is not text: {text}", "failed")
    if (status := _ENDINGS.get(ending and ending.lower(), "filtered")) != "ok":
        return Reply(text, status)
    if refusal := getattr(message, "refusal", None):
        return Reply(str(refusal), "refusal")
    return Reply(text, "ok" if text.strip() else "empty")
