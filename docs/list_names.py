"""A hook for mkdocs: fills reference.md with every exported name, and spells out links to code."""

import re
from importlib import import_module
from pathlib import Path


def entries(name):
    package = import_module(name)
    inner = [part for part in package.__all__ if Path(package.__path__[0], part).is_dir()]
    yield f"## {name}"
    yield from (f"::: {name}.{part}" for part in package.__all__ if part not in inner)
    for part in inner:
        yield from entries(f"{name}.{part}")


def spelled_out(link):
    """The site holds only docs/. A link to a missing file is left for mkdocs to refuse."""
    text, path = link.groups()
    return f"{text} (`{path}`)" if (Path(__file__).parents[1] / path).exists() else link[0]


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "reference.md":
        return "\n\n".join([markdown, *entries("mien")])
    return re.sub(r"\[([^]]+)\]\(\.\./([^)#]+)[^)]*\)", spelled_out, markdown)
