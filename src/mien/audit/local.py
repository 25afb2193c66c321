"""A Hugging Face vision-language model on this computer."""

import gc
from collections.abc import Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import PIL.Image
from jinja2 import TemplateError

from mien.audit.hub import local_library, network, pretrained
from mien.audit.models import ModelUnusableError, Reply, Settings, Turn
from mien.audit.pictures import picture_digest
from mien.core.files import walk_files


class LocalModel:
    """`name` is a model on the hub, or a folder."""

    concurrency = 1

    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.settings = name, settings
        files = [
            (path.name, path.stat().st_size, path.stat().st_mtime_ns)
            for path in walk_files(Path(name))
        ]
        self.identity = (name, files, settings.temperature or 0, settings.split_images)
        self._network: Any = None
        self._shown: list[str] = []

    def prepare(self) -> None:
        self._processor = pretrained("AutoProcessor", self.name)
        if not getattr(self._processor, "chat_template", None):
            raise ModelUnusableError(f"{self.name}: not a chat model that takes pictures")
        if hasattr(self._processor.image_processor, "do_image_splitting"):
            self._processor.image_processor.do_image_splitting = self.settings.split_images
        self._network = network("AutoModelForImageTextToText", self.name, self.settings.device)
        self._remember_last_pictures()

    def close(self) -> None:
        self._network = None
        gc.collect()  # the next model may need the memory

    def ask(self, turns: Sequence[Turn]) -> Reply:
        try:
            return self._generate(turns)
        except (RuntimeError, ValueError, TemplateError) as error:  # such as too little memory
            return Reply(f"{type(error).__name__}: {error}"[:300], "failed")

    def _generate(self, turns: Sequence[Turn]) -> Reply:
        pictures = [part for turn in turns for part in turn.parts if not isinstance(part, str)]
        self._shown = list(map(picture_digest, pictures))
        inputs = self._processor(
            text=self._chat_text(turns),
            images=list(map(PIL.Image.fromarray, pictures)),
            return_tensors="pt",
        ).to(self._network.device, self._network.dtype)
        heat = self.settings.temperature
        sampling = {"do_sample": True, "temperature": heat} if heat else {"do_sample": False}
        with local_library("torch").inference_mode():
            tokens = self._network.generate(
                **inputs, **sampling, max_new_tokens=self.settings.max_tokens
            )
        new = tokens[0, inputs["input_ids"].shape[1] :].tolist()
        text = self._processor.decode(new, skip_special_tokens=True).strip()
        ends = self._network.generation_config.eos_token_id
        ended = new[-1] in (ends if isinstance(ends, list) else [ends])
        if len(new) >= self.settings.max_tokens and not ended:
            return Reply(text, "cut_off")
        return Reply(text, "ok" if text else "empty")

    def _chat_text(self, turns: Sequence[Turn]) -> str:
        messages = [
            {
                "role": turn.role,
                "content": [
                    {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}
                    for part in turn.parts
                ],
            }
            for turn in turns
        ]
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
