"""Raw answers, one small JSON file each, written as they arrive."""

import json
from pathlib import Path

from mien.audit.models import COMPLETE, Reply
from mien.core.files import write_text


class AnswerStore:
    """The limit on a reply's length is not in the key: raising it re-asks only cut-off replies."""

    def __init__(self, folder: Path, max_tokens: int, *, retry_failed: bool = False) -> None:
        self.folder, self.max_tokens, self.retry_failed = folder, max_tokens, retry_failed

    def get(self, key: str) -> Reply | None:
        """The stored reply, unless it is to be asked for again."""
        try:
            record = json.loads(self._path(key).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        reply = Reply(record["text"], record["status"])
        has_more_room = reply.status == "cut_off" and self.max_tokens > record["max_tokens"]
        return (
            None if reply.status not in COMPLETE and (self.retry_failed or has_more_room) else reply
        )

    def put(self, key: str, reply: Reply, about: dict[str, str]) -> None:
        """Keep a reply, with what it is about for those who read the files."""
        record = {**about, **reply._asdict(), "max_tokens": self.max_tokens}
        write_text(self._path(key), json.dumps(record, indent=1))

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.json"
