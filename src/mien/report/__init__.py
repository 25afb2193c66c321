"""Parts of a self-contained HTML page.

Each takes text, which it escapes, or other parts, and returns `Markup`, which is trusted.

>>> print(section("Result", paragraph("<b> stays text")).body)
<p>&lt;b&gt; stays text</p>
"""

import base64
import hashlib
import io
import json
import math
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote

import numpy as np
import pandas as pd
from markupsafe import Markup
from numpy.typing import NDArray

import mien

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NOTHING = Markup()
# In letters: a longer cell is wrapped as prose, to about this width; A4 holds so many at 5 pt.
_LONGEST_LABEL, _PROSE_LETTERS, _MOST_LETTERS = 28, 22, 160
# A link on a figure: its place as shares of the width and height, its title and its #anchor.
Spot = tuple[float, float, str, str]


def format_number(value: float, digits: int = 3) -> str:
    """`digits` significant digits, without exponents for ordinary sizes; a dash if missing.

    >>> [format_number(value) for value in (1234.5, 1.5, 0.012345, 0)]
    ['1234', '1.50', '0.0123', '0']
    """
    if not math.isfinite(value):
        return "\u2013"
    if value == 0:
        return "0"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    return f"{value:.{decimals}f}" if decimals < 8 else f"{value:.1e}"


def format_p(p: float) -> str:
    """A p-value that rounding never carries across 0.05.

    >>> [format_p(p) for p in (0.0004, 0.0123, 0.04996, 0.456)]
    ['< 0.001', '0.012', '0.0499', '0.46']
    """
    if not math.isfinite(p):
        return "\u2013"
    if p < 0.001:
        return "< 0.001"
    if 0.0495 <= p < 0.05:
        return f"{min(p, 0.0499):.4f}"
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def p_equals(p: float) -> str:
    """A p-value for a sentence.

    >>> p_equals(0.02), p_equals(0.0001)
    ('p = 0.020', 'p < 0.001')
    """
    text = format_p(p)
    return f"p {text}" if text.startswith("<") else f"p = {text}"


@dataclass(frozen=True)
class Section:
    """A titled part of a page, which the page's menu links to."""

    title: str
    body: Markup

    @property
    def anchor(self) -> str:
        """Its id: "Does it hold?" is reached by #does-it-hold."""
        return re.sub(r"\W+", "-", self.title.lower()).strip("-")


def page(
    title: str,
    *sections: Section,
    subtitle: str = "",
    top: Iterable[str] = (),
    style: str = "",
    script: str = "",
) -> str:
    """A whole document. `top` comes before the first section; `style` and `script` are trusted.

    The page's own policy forbids network requests, and every script but `script`.
    """
    from jinja2 import Environment

    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = Environment(autoescape=True).from_string(asset("page.html"))
    return template.render(
        title=title,
        subtitle=subtitle,
        top=_NOTHING.join(top),
        sections=sections,
        style=Markup(asset("page.css") + style),
        script=Markup(script),
        script_hash=digest,
        version=mien.__version__,
    )


def asset(name: str) -> str:
    """The text of a file in `report/templates`."""
    return (files("mien.report") / "templates" / name).read_text(encoding="utf-8")


def section(title: str, *parts: str) -> Section:
    """A section for `page`."""
    return Section(title, _NOTHING.join(parts))


def heading(text: str) -> Markup:
    """A heading within a section."""
    return Markup("<h3>{}</h3>").format(text)


def paragraph(*parts: str, muted: bool = False) -> Markup:
    """A paragraph of text and inline parts; a `muted` one is a side note."""
    opening = Markup('<p class="muted">' if muted else "<p>")
    return opening + _NOTHING.join(parts) + Markup("</p>")


def strong(text: str) -> Markup:
    """Bold text."""
    return Markup("<strong>{}</strong>").format(text)


def link(text: str, target: str) -> Markup:
    """A link to a file, by its path relative to the page, or to a section, by `#anchor`."""
    address = "#" + quote(target[1:]) if target.startswith("#") else quote(target)
    return Markup('<a href="{}">{}</a>').format(address, text)


def bullets(items: Iterable[str]) -> Markup:
    """A list."""
    return Markup("<ul>{}</ul>").format(_each("<li>{}</li>", items))


def callout(*parts: str, kind: Literal["note", "good", "warning", "bad"] = "note") -> Markup:
    """A coloured box, for a verdict or a warning."""
    return Markup('<div class="callout {}">{}</div>').format(kind, _NOTHING.join(parts))


def details(summary: str, *parts: str) -> Markup:
    """Parts that stay folded until the reader clicks `summary`."""
    return Markup("<details><summary>{}</summary>{}</details>").format(
        summary, _NOTHING.join(parts)
    )


def tiles(figures: Mapping[str, str]) -> Markup:
    """A row of headline figures, given as {label: figure}."""
    cells = (Markup("<b>{}</b>{}").format(value, label) for label, value in figures.items())
    return Markup('<div class="tiles">{}</div>').format(_each("<div>{}</div>", cells))


def gallery(items: Iterable[str]) -> Markup:
    """Images or figures side by side, wrapping to the page's width."""
    return Markup('<div class="gallery">{}</div>').format(_NOTHING.join(items))


def table(
    rows: pd.DataFrame,
    *,
    caption: str = "",
    formats: Mapping[str, Callable[[Any], str]] | None = None,
) -> Markup:
    """A table without its index. Cells may be parts.

    Floats get three significant digits, and columns named `p`, `p_...` or `p ...` are shown as
    p-values, unless `formats` has a function for the column.
    """
    head, columns, letters = [], [], 0
    for name, values in rows.items():
        numeric = pd.api.types.is_numeric_dtype(values)
        is_p = numeric and re.fullmatch(r"p([_ ].*)?", str(name))
        show = (formats or {}).get(str(name), format_p if is_p else _cell)
        cells = ["\u2013" if pd.isna(value) else show(value) for value in values]
        texts = [cell.striptags() if isinstance(cell, Markup) else cell for cell in cells]
        is_prose = max(map(len, texts), default=0) > _LONGEST_LABEL
        kind = Markup(' class="number"' if numeric else ' class="prose"' * is_prose)
        parts = re.split(r"(?<=\w\w_)", str(name))
        head.append(Markup("<th{}>{}</th>").format(kind, Markup("<wbr>").join(parts)))
        columns.append([Markup("<td{}>{}</td>").format(kind, cell) for cell in cells])
        letters += _PROSE_LETTERS if is_prose else 2 + max(map(len, [*parts, *texts]))
    body = _each("<tr>{}</tr>", map(_NOTHING.join, zip(*columns, strict=True)))
    return Markup(
        '{}<div class="{}"><table style="--letters: {}"><thead><tr>{}</tr></thead>'
        "<tbody>{}</tbody></table></div>"
    ).format(
        _each('<p class="caption">{}</p>', filter(None, [caption])),
        "scroll" + " long" * (len(rows) > 40) + " crowded" * (letters > _MOST_LETTERS),
        letters,
        _NOTHING.join(head),
        body,
    )


def svg_of(drawing: "Figure") -> bytes:
    """A figure as SVG with editable text; equal figures give equal bytes."""
    from matplotlib import rc_context

    buffer = io.BytesIO()
    style = {"svg.hashsalt": "mien", "svg.fonttype": "none", "text.parse_math": False}
    with rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        # The viewer draws the text, in its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        drawing.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def figure(svg: bytes, caption: str = "", spots: Iterable[Spot] = ()) -> Markup:
    """What `svg_of` made of a matplotlib figure, with a caption, and links on top of it."""
    template = Markup('<a style="left:{:.2%};top:{:.2%}" title="{}" href="{}"></a>')
    links = _NOTHING.join(template.format(*spot) for spot in spots)
    return _embedded(svg, "image/svg+xml", caption, links)


def image(
    picture: NDArray[np.uint8] | bytes, caption: str = "", *, longest_side: int = 320
) -> Markup:
    """An RGB array, shrunk to `longest_side`, or the bytes of a JPEG, with a caption."""
    from mien.media.previews import jpeg_of

    jpeg = picture if isinstance(picture, bytes) else jpeg_of(picture, longest_side)
    return _embedded(jpeg, "image/jpeg", caption)


def data_block(name: str, data: Sequence[Any] | Mapping[str, Any]) -> Markup:
    """JSON for the page's script, which finds it by the id `name`."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return Markup('<script type="application/json" id="{}">{}</script>').format(name, Markup(text))


def _embedded(content: bytes, media_type: str, caption: str, links: Markup = _NOTHING) -> Markup:
    picture = Markup('<img src="data:{};base64,{}" alt="{}">').format(
        media_type,
        base64.b64encode(content).decode(),
        caption.striptags() if isinstance(caption, Markup) else caption,
    )
    if links:
        picture = Markup('<div class="spotted">{}{}</div>').format(picture, links)
    below = _each("<figcaption>{}</figcaption>", filter(None, [caption]))
    return Markup("<figure>{}{}</figure>").format(picture, below)


def _each(template: str, items: Iterable[str]) -> Markup:
    return _NOTHING.join(map(Markup(template).format, items))


def _cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return format_number(float(value))
    return value if isinstance(value, str) else str(value)
