"""The child process that reads one member's file. It imports nothing of ours, and is run by its path.

It takes a JSON request on standard input, and prints a JSON result: `text`, `next`, `pictures` and `problem`.
Each library is imported where it is needed, since a run needs only one or two.
"""

import ctypes
import json
import math
import re
import resource
import sys
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, time
from functools import partial
from html.parser import HTMLParser
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from xml.etree import ElementTree

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_SCANNED_PAGES = 8
# What every large provider takes. A picture within these limits is passed on untouched.
MAX_PICTURE_BYTES = 3_500_000
MAX_PICTURE_PIXELS = 16_000_000
MAX_PICTURE_SIDE = 8000
_TAKEN = ("PNG", "JPEG", "GIF", "WEBP")
# Pillow knows more, and hands some of them to other programs.
_CONVERTED = ("HEIF", "AVIF", "TIFF", "BMP", "ICO", "JPEG2000", "PSD")
_SHRUNK_PIXELS = 4_000_000
_PAGE_PIXELS = 2_500_000
# A scan often has a stamp or a page number as text.
_FEW_CHARS = 60
_SHEET_PREVIEW_CHARS = 12_000
_SNIFFED_BYTES = 200_000
_OFFICE = (".doc", ".docx", ".ppt", ".pptx", ".xls", ".xlsx", ".odt", ".ods", ".odp", ".pdf")
_HTML = re.compile(r"\s*<(!doctype html|html|head|body|div|h1|p|meta)\b", re.I)
_NO_PAGE = (".md", ".markdown", ".mdx", ".txt")
# Logs have a terminal's colours, and runs of zeros where a machine went down.
_NOISE = re.compile(rb"\x1b\[[0-9;?]{0,40}[A-Za-z]|(?:\x00{4}){4,}")
_DRAWN = re.compile(r"(\w+/media|Pictures)/.+|xl/charts/chart\d+\.xml")
_ASIDE = re.compile(r"(?:word|xl|ppt)/(comment|header|footer)(?:s|s/\w{1,40})?\d{0,9}\.xml")

DAMAGED = "it is damaged"
LOCKED = "it is protected by a password"
TOO_COMPLEX = "it is too large to read once unpacked"


class Unreadable(Exception):
    """Its message is one of our own phrases, and never quotes the file."""


class Scan(NamedTuple):
    """A page that has to be looked at."""

    heading: str
    save: "partial[str]"


def read(path: Path, mime: str, offset: int, chars: int, scans: bool) -> dict[str, Any]:
    if not path.stat().st_size:
        raise Unreadable("it is empty")
    if mime.startswith("image/") and mime != "image/svg+xml":
        return {"pictures": _pictures(path)}
    return _window(_pieces(path, offset + chars), offset, chars, scans)


def _window(pieces: Iterable[str | Scan], offset: int, chars: int, scans: bool) -> dict[str, Any]:
    """The text from `offset`, with its scanned pages, and where to go on if there is more."""
    text, pictures, position = "", list[str](), 0
    for piece in pieces:
        words = piece.heading if isinstance(piece, Scan) else piece
        if isinstance(piece, Scan) and scans and position >= offset:
            if len(pictures) == MAX_SCANNED_PAGES or len(text) >= chars:
                return {"text": text, "pictures": pictures, "next": position}
            pictures.append(piece.save())
        text += words[max(offset - position, 0) :]
        position += len(words)
        if len(text) > chars:
            return {"text": text[:chars], "pictures": pictures, "next": offset + chars}
    return {"text": text, "pictures": pictures}


def _pieces(path: Path, chars: int) -> Iterable[str | Scan]:
    import anydoc

    data = path.read_bytes()
    match anydoc.format_from_bytes(data):
        case "pdf" if data.startswith(b"%PDF-") or b"endobj" in data:
            return _pdf(path)
        case "xlsx" | "ods":
            return _with_asides(path, _workbook(path))
        case None if data.startswith(b"\xd0\xcf\x11\xe0") and "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable(LOCKED)
        case None if data.startswith(b"PK\3\4"):
            return _archive(path)
        case None | "pdf":
            return [_text(path, data, chars)]
    try:
        return _with_asides(path, [anydoc.to_markdown_bytes(data, ocr="reject")])
    except anydoc.EncryptedError:
        raise Unreadable(LOCKED) from None
    except anydoc.ResourceLimitError:
        raise Unreadable(TOO_COMPLEX) from None


def _with_asides(path: Path, body: Iterable[str]) -> Iterator[str]:
    """Adds what the libraries pass over in silence: comments, headers, and that there are pictures."""
    if not zipfile.is_zipfile(path):
        yield from body
        return
    with zipfile.ZipFile(path) as package:
        if drawn := sum(bool(_DRAWN.fullmatch(name)) for name in package.namelist()):
            yield f"(pictures or charts in it that are not shown: {drawn})\n"
        yield from body
        for part in filter(None, map(_ASIDE.fullmatch, package.namelist())):
            with suppress(ElementTree.ParseError, zipfile.BadZipFile):
                root = ElementTree.fromstring(package.read(part[0]))
                for each in root.findall(".//{*}comment") or root:
                    about = [value for key, value in each.items() if key == "ref" or key.endswith("}author")]
                    if words := "".join(each.itertext()).strip():
                        yield f"[{', '.join([part[1], *about])}] {words}\n"


def _text(path: Path, data: bytes, chars: int) -> str:
    import chardet

    data = _NOISE.sub(b"", data)
    encoding = chardet.detect(data[: max(_SNIFFED_BYTES, 4 * chars)], max_bytes=len(data))["encoding"]
    suffix = path.suffix.lower()
    if not encoding:
        raise Unreadable(DAMAGED if suffix in _OFFICE else "it is of a kind that has no text to read")
    text = re.sub("\r\n?", "\n", data.decode(encoding, errors="replace").removeprefix("\ufeff"))
    if suffix in _NO_PAGE:
        return text
    if suffix == ".ipynb":
        with suppress(ValueError, LookupError, TypeError):
            return "\n\n".join(_notebook(json.loads(text)))
    # A short web page may have been posted for its source.
    if _HTML.match(text) and not (suffix in (".html", ".htm", ".vue", ".svelte") and len(text) <= 20_000):
        return _Page().read(text) or text
    return text


def _notebook(notebook: dict[str, Any]) -> Iterator[str]:
    for cell in notebook["cells"]:
        yield f"[{cell['cell_type']}]\n" + "".join(cell["source"])
        for output in cell.get("outputs", ()):
            shown = output.get("text") or output.get("data", {}).get("text/plain") or output.get("evalue", "")
            yield "[output]\n" + "".join(shown)


class _Page(HTMLParser):
    """A web page's words and links, with a table's row on one line."""

    _BLOCKS = frozenset(["br", "div", "h1", "h2", "h3", "h4", "h5", "h6", "li", "p", "pre", "title", "tr"])

    def read(self, markup: str) -> str:
        self._said: list[str] = []
        self._link = ""
        self._in_cell = False
        self.feed(markup)
        self.close()
        return "\n".join(filter(None, map(str.strip, "".join(self._said).split("\n"))))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._link = dict(attrs).get("href") or "" if tag in ("a", "lnk") else self._link
        self._in_cell = tag in ("td", "th") or (self._in_cell and tag != "tr")
        if tag in self._BLOCKS:
            self._said.append(" " if self._in_cell else "\n")
        elif tag == "img":
            self._said.append(f"[picture: {dict(attrs).get('alt') or 'not shown'}]")

    def handle_endtag(self, tag: str) -> None:
        if tag in ("a", "lnk") and self._link:
            self._said.append(f" ({self._link})")
        elif tag in ("td", "th"):
            self._in_cell = False
            self._said.append(" | ")
        elif tag in self._BLOCKS and not self._in_cell:
            self._said.append("\n")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("script", "style"):
            self._said.append(re.sub(r"\s+", " ", data) if self.lasttag != "pre" else data)


def _archive(path: Path) -> Iterator[str]:
    if path.suffix.lower() in _OFFICE:
        raise Unreadable(DAMAGED)
    with zipfile.ZipFile(path) as archive:
        yield "(a ZIP archive; only its list of files was read)\n"
        yield from (f"{entry.filename}, {entry.file_size} bytes\n" for entry in archive.infolist())


def _workbook(path: Path) -> Iterator[str]:
    """The start of every sheet comes first, so that a long one hides none of the others."""
    import python_calamine as calamine

    try:
        with path.open("rb") as file:
            book = calamine.load_workbook(file)
    except calamine.PasswordError:
        raise Unreadable(LOCKED) from None
    unfinished = []
    for about in book.sheets_metadata:
        if about.typ != calamine.SheetTypeEnum.WorkSheet:
            yield f"## Sheet {about.name}: a chart or macro, which cannot be read\n"
            continue
        sheet = book.get_sheet_by_name(about.name)
        hidden = "" if about.visible == calamine.SheetVisibleEnum.Visible else ", hidden"
        indent = f", from column {sheet.start[1] + 1}" if sheet.start and sheet.start[1] else ""
        yield f"## Sheet {about.name} ({sheet.end[0] + 1 if sheet.end else 0} rows{indent}{hidden})\n"
        rows, room = _rows(sheet.iter_rows() if sheet.end else ()), _SHEET_PREVIEW_CHARS
        for row in rows:
            if room <= 0 and len(book.sheet_names) > 1:
                unfinished.append((about.name, row, rows))
                yield "(continued below)\n"
                break
            room -= len(row) * len(book.sheet_names)
            yield row
    for name, row, rows in unfinished:
        yield f"## Sheet {name}, continued\n{row}"
        yield from rows


def _rows(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    for number, row in enumerate(rows, 1):
        if cells := " | ".join(map(_cell, row)).rstrip(" |"):
            yield f"{number}: {cells}\n"


def _cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e20:
        return f"{value:.0f}"  # A long order number is no power of ten.
    if isinstance(value, float):
        return f"{value:.15g}"  # The precision that spreadsheets show.
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return " ".join(str(value).splitlines()).replace("|", "¦")


def _pdf(path: Path) -> Iterator[str | Scan]:
    import pypdfium2 as pdfium

    def save(number: int) -> str:
        page = document[number - 1]
        scale = _scale(page.get_width(), page.get_height(), _PAGE_PIXELS)
        return _saved(page.render(scale=scale).to_pil(), path.with_name(f"{path.stem}_page{number}.jpg"))

    try:
        document = pdfium.PdfDocument(path)
    except pdfium.PdfiumError as error:
        raise Unreadable(LOCKED if "password" in str(error) else DAMAGED) from None
    for number, page in enumerate(document, 1):
        text = page.get_textpage().get_text_bounded().replace("\r\n", "\n").strip()
        drawn = [pdfium.raw.FPDF_PAGEOBJ_IMAGE] + [pdfium.raw.FPDF_PAGEOBJ_PATH] * (not text)
        if len(text) < _FEW_CHARS and any(page.get_objects(drawn)):
            yield Scan(f"[page {number} of {len(document)} is a picture]\n", partial(save, number))
        else:
            unseen = "; its pictures are not shown" if any(page.get_objects(drawn)) else ""
            yield f"[page {number} of {len(document)}{unseen}]\n"
        yield f"{text}\n" if text else ""
        yield from _annotations(page)
        page.close()


def _annotations(page: Any) -> Iterator[str]:
    """What was filled into a form, and comments. Neither is in the page's text."""
    from pypdfium2 import raw

    def entry(key: bytes) -> str:
        size = raw.FPDFAnnot_GetStringValue(annotation, key, None, 0)
        buffer = ctypes.create_string_buffer(size)
        raw.FPDFAnnot_GetStringValue(
            annotation, key, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size
        )
        return buffer.raw[:-2].decode("utf-16-le", "replace")

    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        if words := entry(b"V") or entry(b"Contents"):
            yield f"[{entry(b'T') or 'note'}: {words}]\n"
        raw.FPDFPage_CloseAnnot(annotation)


def _pictures(path: Path) -> list[str]:
    """The names of files that a model can take: this one, or JPEGs made from it."""
    import pi_heif
    from PIL import Image, ImageSequence, UnidentifiedImageError

    pi_heif.register_heif_opener(decode_threads=1)
    Image.MAX_IMAGE_PIXELS = None  # The limit on memory is the guard, and JPEG is shrunk while it is decoded.
    Image.init()
    try:
        picture = Image.open(path, formats=[name for name in (*_TAKEN, *_CONVERTED) if name in Image.OPEN])
    except UnidentifiedImageError:
        raise Unreadable("it is damaged, or a kind of picture that cannot be read") from None
    width, height = picture.size
    small = path.stat().st_size <= MAX_PICTURE_BYTES and width * height <= MAX_PICTURE_PIXELS
    if small and max(width, height) <= MAX_PICTURE_SIDE and picture.format in (*_TAKEN, "MPO"):
        picture.load()
        return [path.name]
    parts: Iterable[Image.Image] = [picture]
    if picture.format == "TIFF":
        parts = islice(ImageSequence.Iterator(picture), MAX_SCANNED_PAGES)
    elif height > max(MAX_PICTURE_SIDE, 4 * width):  # A scrolling screenshot, whose words must stay legible.
        step = max(2 * width, math.ceil(height / MAX_SCANNED_PAGES))
        parts = (picture.crop((0, top, width, min(top + step, height))) for top in range(0, height, step))
    return [
        _saved(_flattened(part), path.with_name(f"{path.stem}_converted{number or ''}.jpg"))
        for number, part in enumerate(parts)
    ]


def _flattened(picture: "Image") -> "Image":
    from PIL import Image, ImageOps

    if picture.mode.startswith("I;16"):  # Pillow would clip all but the darkest shades to white.
        picture = picture.convert("I").point(lambda shade: shade / 256).convert("L")
    scale = min(_scale(picture.width, picture.height, _SHRUNK_PIXELS), 1)
    picture.thumbnail((max(int(picture.width * scale), 1), max(int(picture.height * scale), 1)))
    upright = ImageOps.exif_transpose(picture).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)


def _scale(width: float, height: float, pixels: int) -> float:
    return min(float((pixels / (width * height)) ** 0.5), MAX_PICTURE_SIDE / max(width, height))


def _saved(picture: "Image", path: Path) -> str:
    picture.convert("RGB").save(path, "JPEG", quality=80)
    return path.name


def _limit(memory_bytes: int, seconds: int) -> None:
    """The limit on processor time ends this process even if the gateway is killed first."""
    limits = {resource.RLIMIT_AS: memory_bytes, resource.RLIMIT_CPU: seconds, resource.RLIMIT_CORE: 0}
    for name, value in limits.items():
        with suppress(ValueError, OSError):  # macOS refuses the first, and the operator may have set less.
            resource.setrlimit(name, (value, value))


def main() -> None:
    request = json.load(sys.stdin)
    _limit(request.pop("memory_bytes"), request.pop("seconds"))
    try:
        result = read(Path(request.pop("path")), **request)
    except Unreadable as problem:
        result = {"problem": str(problem)}
    except MemoryError:
        result = {"problem": TOO_COMPLEX}
    except ModuleNotFoundError as error:
        result = {"problem": f"the gateway lacks the Python module {error.name}"}
    except BaseException:  # noqa: BLE001 - a damaged file can make a parser raise anything, Rust's panics too
        result = {"problem": DAMAGED}
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    main()
