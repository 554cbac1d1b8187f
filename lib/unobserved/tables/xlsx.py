"""What a sheet's XML says beyond its values: errors, formulas, hidden rows and its true size."""

import re
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from unobserved.core.errors import check_limit
from unobserved.tables.options import MAX_BYTES, counted

_CELL = r'<(?:\w+:)?c r="([A-Z]+)(\d+)"'
_VALUE = r"<(?:\w+:)?v>([^<]*)"


@dataclass(frozen=True)
class Marks:
    hidden: list[int] = field(default_factory=list)  #: rows, counted from 1
    #: By row and column from 0, the text of each error and of each number shown like 007.
    shown: dict[tuple[int, int], str] = field(default_factory=dict)
    uncalculated: str = ""  #: the refusal of any formulas that have no saved value


def inspect(path: Path, sheet: str) -> Marks:
    """The marks of a sheet, which is refused if it would not fit in memory."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return Marks()
    with zipfile.ZipFile(path) as archive:
        size = max(member.file_size for member in archive.infolist())
        check_limit("bytes in a sheet", size, MAX_BYTES, "Save the table as Parquet.")
        parts = {Path(name).name: name for name in archive.namelist()}
        book, links, styles = (
            ElementTree.fromstring(archive.read(parts[name]) if name in parts else b"<none/>")
            for name in ("workbook.xml", "workbook.xml.rels", "styles.xml")
        )
        entry = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        xml = archive.read(parts[Path(target).name]).decode()
    _check_extent(xml, sheet)
    hidden = re.findall(r'<(?:\w+:)?row r="(\d+)"[^>]* hidden="(?:1|true)"', xml)
    marked = {"t": {"e": 0}, "s": _padded(styles)}  # attributes, and the digits that each shows
    shown = {
        (int(row) - 1, _column(letters) - 1): value.zfill(digits)
        for key, values in marked.items()
        for mark, digits in values.items()
        if f' {key}="{mark}"' in xml
        for letters, row, attributes, value in re.findall(
            rf'{_CELL}([^>]* {key}="{mark}"[^>/]*)>(?:<f[^>]*(?:/>|>[^<]*</f>))?{_VALUE}', xml
        )
        if not digits or (value.isdigit() and 't="s"' not in attributes)
    }
    stale = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    return Marks(list(map(int, hidden)), shown, _uncalculated(xml, stale=stale))


def _column(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters[::-1]))


def _check_extent(xml: str, sheet: str) -> None:
    """Calamine holds the whole rectangle about the values, however few they are."""
    letters = re.findall(r' r="([A-Z]+)\d+"[^>/]*><[^/]', xml)
    last = re.match(r'.* r="[A-Z]+(\d+)"[^>/]*><[^/]', xml, re.DOTALL)
    if last:
        far = max(set(letters), key=_column)
        check_limit(
            f"cells in the span of sheet {sheet!r}",
            _column(far) * int(last[1]),
            5_000_000 + 50 * len(letters),
            f"Its {len(letters):,} values reach column {far} and row {last[1]}. Delete any that "
            "lie far from the table.",
        )


def _padded(styles: ElementTree.Element) -> dict[str, int]:
    """The styles that show leading zeros, each with its number of digits."""
    codes = {e.get("numFmtId"): e.attrib["formatCode"] for e in styles.iterfind("{*}numFmts/*")}
    formats = [codes.get(each.get("numFmtId"), "") for each in styles.iterfind("{*}cellXfs/*")]
    return {str(j): len(code) for j, code in enumerate(formats) if re.fullmatch("00+", code)}


def _uncalculated(xml: str, *, stale: bool) -> str:
    """Programs that cannot calculate save no value, or 0 for all and a request to calculate."""
    formula = rf"{_CELL}([^>/]*)><(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*<[^>]*>)(?:{_VALUE})?"
    found = re.findall(formula, xml) if "f>" in xml else []
    zeros = stale and all(value == "0" for *_, value in found)
    cells = [
        letters + row
        for letters, row, attributes, value in found
        if zeros or not (value or 't="str"' in attributes)
    ]
    if not cells:
        return ""
    return (
        f"It has {counted(len(cells), 'formula')} with no saved value, the first in cell "
        f"{cells[0]}. Open the workbook in a spreadsheet, calculate it, and save it."
    )
