"""Members' files as the real reader, in its own process, gives them to a model."""

import base64
import io
import mimetypes
import zipfile
from pathlib import Path

import pytest
from hermes_troupe.actors.history import documents
from hermes_troupe.platforms.port import File
from PIL import Image
from support import samples

# A red picture of 64 by 48 pixels.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAX1tZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAA"
    "ACJpbG9jAAAAAERAAAEAAQAAAAABoQABAAAAAAAAAB4AAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAABAABodmMxAAAAAA5waXRt"
    "AAAAAAABAAAA/WlwcnAAAADdaXBjbwAAAHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMA"
    "AAMAHroCQGEAAQAqQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbq5Ka5uAhoMCAAAAMDIAAAAwAhYgABAAZEAcFzwIkAAAATY29scm5j"
    "bHgAAQANAAaAAAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAoY2xhcAAAAEAAAAABAAAAMAAAAAEAAAAAAAAAAv////AAAAACAAAAEHBp"
    "eGkAAAAAAwgICAAAABhpcG1hAAAAAAAAAAEAAQWBAgMFhAAAACZtZGF0AAAAGigBrxOA+BDhp//8TSj/+nXPD9PMe/OikM+A"
)
M4A = b"\0\0\0\x18ftypisom\0\0\0\0isommp42" + bytes(40)


@pytest.fixture
def posted(tmp_path):
    def post(name, data, kind="file"):
        (path := tmp_path / name).write_bytes(data)
        mime = mimetypes.guess_type(name)[0] or "application/octet-stream"
        return documents.retyped(File(path, name, mime, kind, len(data)))

    return post


@pytest.mark.parametrize(
    ("name", "data", "text"),
    [
        ("a.csv", "姓名,部门\r\n张三,销售部\r\n".encode("gbk"), "姓名,部门\n张三,销售部\n"),
        ("a.csv", "Prénom;Coût\r\nHélène;12,5 €\r\n".encode("cp1252"), "Prénom;Coût\nHélène;12,5 €\n"),
        ("a.txt", "BMI\t体重".encode("utf-16"), "BMI\t体重"),
        ("file.bin", samples.pdf("Rent is due"), "[page 1 of 1]\nRent is due\n"),
        ("wrong.pdf", samples.docx("Minutes"), "Minutes\n"),
        ("a.pptx", samples.pptx("Goals", "Risks"), "Goals\n\nRisks\n"),
        (
            "a.xlsx",
            samples.xlsx(Plan=[[], ["item", "due"], ["ship", (46402,), 41, 0.1 + 0.2]], Empty=[]),
            "## Sheet Plan (3 rows)\n2: item | due\n3: ship | 2027-01-15 | 41 | 0.3\n"
            "## Sheet Empty (0 rows)\n",
        ),
        (
            "canvas",
            b"<div><h1>Plan</h1><style>p {}</style><p>See <a href='https://a.test'>this</a> &amp; go</p>"
            b"<table><tr><td><p>db</p></td><td>0</td></tr></table></div>",
            "Plan\nSee this (https://a.test) & go\ndb | 0 |",
        ),
        ("a.svg", b"<svg><text>Q3</text></svg>", "<svg><text>Q3</text></svg>"),
        ("a.log", b"\x1b[31mERROR\x1b[0m full\n" + bytes(4096) + b"up\n", "ERROR full\nup\n"),
        ("a.md", b"<h1>Tool</h1>\n\n- `List<int>`\n", "<h1>Tool</h1>\n\n- `List<int>`\n"),
        ("a.txt", b"It starts with %PDF-1.7 as usual.", "It starts with %PDF-1.7 as usual."),
        (
            "a.xlsx",
            samples.xlsx(Orders=[[2026123100001234]]),
            "## Sheet Orders (1 rows)\n1: 2026123100001234\n",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
async def test_a_document_is_read_by_its_bytes(posted, name, data, text):
    reading = await documents.read(posted(name, data), 0, 1000)
    assert (reading.text, reading.problem) == (text, "")


async def test_a_long_sheet_hides_no_other_and_loses_no_row(posted):
    file = posted("a.xlsx", samples.xlsx(Long=[[f"row {n}"] for n in range(2000)], Totals=[["sum", 7]]))
    first = await documents.read(file, 0, 20_000)
    rest = await documents.read(file, first.next, 20_000)
    assert "## Sheet Totals (1 rows)\n1: sum | 7" in first.text
    assert ((first.text + rest.text).count(": row "), rest.next) == (2000, None)


async def test_a_scan_comes_as_pictures_of_its_pages_a_few_at_a_time(posted):
    file = posted("scan.pdf", samples.scan(10))
    first = await documents.read(file, 0, 1000)
    rest = await documents.read(file, first.next, 1000)
    shades = [Image.open(page.path).getpixel((99, 99))[0] for page in (*first.pictures, *rest.pictures)]
    assert shades == pytest.approx(range(0, 200, 20), abs=3)
    assert (len(first.pictures), rest.text[:27]) == (8, "[page 9 of 10 is a picture]")


async def test_a_picture_is_converted_only_if_a_provider_would_refuse_it(posted):
    plain = posted("a.png", samples.picture(), "image")
    assert (await documents.read(plain, 0, 1)).pictures == (plain,)
    wide = samples.saved(Image.new("RGB", (9000, 90), "red"), "PNG")
    for name, data, width in (("IMG_1.HEIC", HEIC, 64), ("wide.png", wide, 8000)):
        [picture] = (await documents.read(posted(name, data), 0, 1)).pictures
        opened = Image.open(io.BytesIO(picture.path.read_bytes()))
        assert (opened.format, opened.width) == ("JPEG", width)
        assert opened.getpixel((5, 5)) == pytest.approx((255, 0, 0), abs=8)


@pytest.mark.parametrize(
    ("name", "data", "problem"),
    [
        ("cut.docx", samples.docx("Minutes")[:-200], "it is damaged"),
        ("cut.png", samples.picture()[:-60], "it is damaged"),
        ("login.png", b"<html>Sign in</html>", "it is damaged, or a kind of picture that cannot be read"),
        ("none.txt", b"", "it is empty"),
        ("a.dat", bytes(range(256)) * 9, "it is of a kind that has no text to read"),
    ],
    ids=["docx", "png", "no picture", "empty", "binary"],
)
async def test_what_cannot_be_read_says_why(posted, name, data, problem):
    file = posted(name, data, "image" if name.endswith("png") else "file")
    assert (await documents.read(file, 0, 1000)).problem == problem


async def test_a_file_past_a_limit_is_given_up(posted, monkeypatch):
    file = posted("a.png", samples.saved(Image.new("1", (20_000, 10_000)), "PNG"), "image")
    monkeypatch.setattr(documents, "MAX_MEMORY_BYTES", 150 * 2**20)
    assert (await documents.read(file, 0, 1)).problem == "it is too large to read once unpacked"
    monkeypatch.setattr(documents, "MAX_SECONDS", 0)
    assert (await documents.read(file, 0, 1)).problem == "reading it takes more than 0 seconds"


@pytest.mark.parametrize(
    ("name", "kind", "data", "expected"),
    [
        ("voice.ogg", "voice", M4A, ("voice.m4a", "voice", "audio/mp4")),
        ("voice.oga", "voice", b"OggS" + bytes(40), ("voice.ogg", "voice", "audio/ogg")),
        ("file.bin", "file", samples.pdf("x"), ("file.pdf", "file", "application/pdf")),
        ("file.bin", "file", samples.picture(), ("file.png", "image", "image/png")),
        ("a.jpg", "image", samples.pdf("x"), ("a.pdf", "file", "application/pdf")),
        ("a.svg", "image", b"<svg/>", ("a.svg", "file", "image/svg+xml")),
        ("a.csv", "file", b"BMI,age\n22,40", ("a.csv", "file", "text/csv")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_files_type_comes_from_its_bytes(posted, name, kind, data, expected):
    file = posted(name, data, kind)
    assert (file.path.name, file.kind, file.mime) == expected
    assert Path(file.path).read_bytes() == data


async def test_comments_are_read_and_pictures_are_named(posted):
    data = io.BytesIO(samples.docx("Minutes"))
    with zipfile.ZipFile(data, "a") as package:
        package.writestr("word/media/image1.png", samples.picture())
        comment = '<w:comment w:author="Ada"><w:t>Not agreed</w:t></w:comment>'
        package.writestr("word/comments.xml", f'<w:comments xmlns:w="w">{comment}</w:comments>')
    assert (await documents.read(posted("a.docx", data.getvalue()), 0, 1000)).text == (
        "(pictures or charts in it that are not shown: 1)\nMinutes\n[comment, Ada] Not agreed\n"
    )


async def test_what_was_filled_into_a_pdf_form_is_read(posted):
    field = b"/Annots[<</Type/Annot/Subtype/Widget/Rect[0 0 9 9]/FT/Tx/T(Amount)/V(1200)>>]/MediaBox"
    form = samples.pdf("Rent is due").replace(b"/MediaBox", field)
    assert (await documents.read(posted("a.pdf", form), 0, 1000)).text.endswith("[Amount: 1200]\n")


@pytest.mark.parametrize(
    ("name", "data", "sizes"),
    [
        (
            "scroll.png",
            samples.saved(Image.new("L", (1000, 9000)), "PNG"),
            [(1000, 2000)] * 4 + [(1000, 1000)],
        ),
        (
            "fax.tiff",
            samples.saved(
                Image.new("L", (8, 8)), "TIFF", save_all=True, append_images=[Image.new("L", (9, 9))]
            ),
            [(8, 8), (9, 9)],
        ),
    ],
    ids=["scrolling-screenshot", "fax"],
)
async def test_a_picture_of_several_pages_keeps_each_legible(posted, name, data, sizes):
    reading = await documents.read(posted(name, data, "image"), 0, 1000)
    assert [Image.open(each.path).size for each in reading.pictures] == sizes
