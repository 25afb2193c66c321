"""Type into the cells of an .xlsx workbook, and leave all else in it as it is.

Libraries that load and save a workbook drop its charts, its pictures and the results of its
formulas. So the one sheet's XML is changed here, and no row or column ever moves.
"""

import io
import re
import string
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from mien.core.errors import InputError, blaming
from mien.io.tables import parse_number

WRITABLE_SUFFIXES = {".xlsx", ".xlsm"}
_COLUMNS = 16384
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_REFERENCE = re.compile(r"(?<![\w.])([A-Z]{1,3})(?:\d*:([A-Z]{1,3})\d*|\d+)(?![\w(])")
# Tables' column names, whole rows and computed addresses could mean any column.
_OPAQUE = re.compile(r"\[|INDIRECT|OFFSET|(?<![A-Z\d])\d+:\d+")

Node = Any  # of minidom, which keeps the namespace prefixes that Excel insists on


class Sheet:
    """One sheet of a workbook. Rows and columns count from 0."""

    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        try:
            with blaming(path), zipfile.ZipFile(path) as book:
                self._parts = {info.filename: book.read(info) for info in book.infolist()}
                self._book = self._parsed("xl/workbook.xml")
                self._addresses = self._sheet_addresses()
                self._address = self._addresses[name]
                self._sheet = self._parsed(self._address)
        except (zipfile.BadZipFile, ExpatError) as error:
            raise InputError(f"{path}: cannot be read as a workbook: {error}") from error

    def _parsed(self, address: str) -> Node:
        return minidom.parseString(self._parts[address])

    def _sheet_addresses(self) -> dict[str, str]:
        links = _all(self._parsed("xl/_rels/workbook.xml.rels"), "Relationship")
        targets = {link.getAttribute("Id"): link.getAttribute("Target") for link in links}
        found = {}
        for sheet in _all(self._book, "sheet"):
            target = next(
                targets[a.value] for a in sheet.attributes.values() if a.localName == "id"
            )
            found[sheet.getAttribute("name")] = target[1:] if target[0] == "/" else f"xl/{target}"
        return found

    def fixed_columns(self, header: int) -> set[int]:
        """The columns that cannot be typed into below the header's row.

        Those are the ones with merged cells or formulas and, since only a spreadsheet can work
        those formulas out again, all that they might read.
        """
        has_addresses = all(cell.hasAttribute("r") for cell in _all(self._sheet, "c"))
        if _all(self._sheet, "sheetProtection") or not has_addresses:
            return set(range(_COLUMNS))
        merges = [merge.getAttribute("ref") for merge in _all(self._sheet, "mergeCell")]
        fixed = _columns_in(ref for ref in merges if _row(ref) > header)
        own = [
            formula.getAttribute("ref") or formula.parentNode.getAttribute("r")
            for formula in _all(self._sheet, "f")
            if _row(formula.parentNode.getAttribute("r")) > header
        ]
        return fixed | _columns_in(own) | (self._columns_read() if own else set())

    def _columns_read(self) -> set[int]:
        """By any sheet's formulas and in any sheet, since one formula can lead to another."""
        names = _all(self._book, "definedName")
        formulas = [name for name in names if not name.getAttribute("name").startswith("_xlnm.")]
        formulas += [f for own in self._addresses.values() for f in _all(self._parsed(own), "f")]
        found: set[int] = set()
        for formula in formulas:
            text = "".join(part.data for part in formula.childNodes).replace("$", "")
            if _OPAQUE.search(text := re.sub(r'"[^"]*"', "", text)):
                return set(range(_COLUMNS))
            # A formula that was dragged sideways is stored once.
            width = len(_columns_in([formula.getAttribute("ref")])) or 1
            found |= {column + shift for column in _columns_in([text]) for shift in range(width)}
        return found

    def with_cells(self, texts: Mapping[tuple[int, int], str], *, numbers: bool) -> bytes:
        """The workbook's content after typing at each (row, column). Cells keep their looks.

        With `numbers`, a text that a number would be shown as becomes that number.
        """
        (data,) = _all(self._sheet, "sheetData")
        for (row, column), text in texts.items():
            line = _child(data, "row", str(row + 1))
            cell = _child(line, "c", f"{_letters(column)}{row + 1}")
            for node, name in ((line, "spans"), (cell, "t"), (cell, "vm")):
                if node.hasAttribute(name):
                    node.removeAttribute(name)
            for old in list(cell.childNodes):
                cell.removeChild(old)
            if numbers and (number := parse_number(text)) is not None and f"{number:.15g}" == text:
                _added(cell, "v").appendChild(self._sheet.createTextNode(text))
            elif text:
                cell.setAttribute("t", "inlineStr")
                words = self._sheet.createTextNode(_NOT_XML.sub("", text))
                _added(_added(cell, "is"), "t").appendChild(words)
        for extent in _all(self._sheet, "dimension"):  # optional, and it may have grown
            extent.parentNode.removeChild(extent)
        parts = self._parts | {self._address: self._sheet.toxml("utf-8")}
        for settings in _all(self._book, "calcPr"):  # other sheets' formulas may read these cells
            settings.setAttribute("fullCalcOnLoad", "1")
            parts["xl/workbook.xml"] = self._book.toxml("utf-8")
        with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as book:
            for address, part in parts.items():
                book.writestr(address, part)
        return content.getvalue()


def _all(node: Node, tag: str) -> list[Node]:
    return node.getElementsByTagNameNS("*", tag)


def _added(parent: Node, tag: str, before: Node = None) -> Node:
    name = f"{parent.prefix}:{tag}" if parent.prefix else tag
    made = parent.ownerDocument.createElementNS(parent.namespaceURI, name)
    return parent.insertBefore(made, before)


def _child(parent: Node, tag: str, address: str) -> Node:
    """The row or cell at that address, made in its place if it is not stored."""
    for child in (node for node in parent.childNodes if node.localName == tag):
        own = child.getAttribute("r")
        if (len(own), own) >= (len(address), address):
            break
    else:
        child, own = None, ""
    if own != address:
        (child := _added(parent, tag, child)).setAttribute("r", address)
    return child


def _row(address: str) -> int:
    """The row of a cell such as B2, or the last of a range."""
    return int("0" + re.split(r"\D", address)[-1]) - 1


def _columns_in(texts: Iterable[str]) -> set[int]:
    """The columns that references such as B2, C1:D9 and F:F cover."""
    pairs = [pair for text in texts for pair in _REFERENCE.findall(text)]
    return {n for first, last in pairs for n in range(_number(first), _number(last or first) + 1)}


def _number(letters: str) -> int:
    return sum(26**n * (ord(letter) - ord("A") + 1) for n, letter in enumerate(letters[::-1])) - 1


def _letters(column: int) -> str:
    """A column's name.

    >>> [_letters(_number(name)) for name in ("A", "Z", "AA", "AZ", "XFD")], _number("AA")
    (['A', 'Z', 'AA', 'AZ', 'XFD'], 26)
    """
    more, last = divmod(column, 26)
    return (_letters(more - 1) if more else "") + string.ascii_uppercase[last]
