"""Small real files of the kinds that members post."""

import io
import random
import zipfile

from PIL import Image

_OFFICE = "http://schemas.openxmlformats.org"
_RELATED = f"{_OFFICE}/officeDocument/2006/relationships"


def picture(seed=0, size=(8, 8), kind="PNG"):
    """Noise, so that each seed gives another file, of about three bytes a pixel."""
    image = Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1]))
    return saved(image, kind)


def saved(image, kind, **options):
    image.save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


def scan(pages):
    first, *rest = [Image.new("L", (200, 280), 20 * n) for n in range(pages)]
    return saved(first, "PDF", save_all=True, append_images=rest)


def pdf(text):
    return f"""%PDF-1.4
1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj
2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj
3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj
4 0 obj<<>>stream
BT /F 12 Tf 50 700 Td ({text}) Tj ET
endstream endobj
trailer<</Root 1 0 R>>""".encode()


def docx(text, times=1):
    body = f"<p><r><t>{text}</t></r></p>" * times
    xml = f'<document xmlns="{_OFFICE}/wordprocessingml/2006/main"><body>{body}</body></document>'
    return _package("word/document.xml", "wordprocessingml.document", {"word/document.xml": xml})


def pptx(*slides):
    spaces = f'xmlns="{_OFFICE}/presentationml/2006/main" xmlns:a="{_OFFICE}/drawingml/2006/main"'
    spaces += f' xmlns:r="{_RELATED}"'
    ids = "".join(f'<sldId id="{256 + n}" r:id="r{n}"/>' for n in range(len(slides)))
    parts = {
        "ppt/presentation.xml": f"<presentation {spaces}><sldIdLst>{ids}</sldIdLst></presentation>",
        "ppt/_rels/presentation.xml.rels": _links("slide", [f"slides/{n}.xml" for n in range(len(slides))]),
    }
    for n, text in enumerate(slides):
        shape = f"<sp><txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></txBody></sp>"
        parts[f"ppt/slides/{n}.xml"] = f"<sld {spaces}><cSld><spTree>{shape}</spTree></cSld></sld>"
    return _package("ppt/presentation.xml", "presentationml.presentation", parts)


def xlsx(**sheets):
    """A cell is text, a number, or a day's serial number in a tuple."""
    spaces = f'xmlns="{_OFFICE}/spreadsheetml/2006/main" xmlns:r="{_RELATED}"'
    names = "".join(f'<sheet name="{name}" sheetId="{n + 1}" r:id="r{n}"/>' for n, name in enumerate(sheets))
    styles = '<cellXfs count="2"><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs>'
    parts = {
        "xl/workbook.xml": f"<workbook {spaces}><sheets>{names}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": _links(
            "worksheet", [f"worksheets/{n}.xml" for n in range(len(sheets))]
        ),
        "xl/styles.xml": f"<styleSheet {spaces}>{styles}</styleSheet>",
    }
    for n, rows in enumerate(sheets.values()):
        data = "".join(
            f'<row r="{r}">{"".join(_cell(f"{chr(65 + c)}{r}", cell) for c, cell in enumerate(row))}</row>'
            for r, row in enumerate(rows, 1)
        )
        parts[f"xl/worksheets/{n}.xml"] = f"<worksheet {spaces}><sheetData>{data}</sheetData></worksheet>"
    return _package("xl/workbook.xml", "spreadsheetml.sheet", parts)


def _cell(place, value):
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
    style, number = (1, *value) if isinstance(value, tuple) else (0, value)
    return f'<c r="{place}" s="{style}"><v>{number}</v></c>'


def _links(kind, targets):
    links = (
        f'<Relationship Id="r{n}" Type="{_RELATED}/{kind}" Target="{to}"/>' for n, to in enumerate(targets)
    )
    return f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">{"".join(links)}</Relationships>'


def _package(main, kind, parts):
    mime = f"application/vnd.openxmlformats-officedocument.{kind}.main+xml"
    types = f'<Types xmlns="{_OFFICE}/package/2006/content-types"><Override PartName="/{main}" ContentType="{mime}"/></Types>'  # noqa: E501
    parts = {"[Content_Types].xml": types, "_rels/.rels": _links("officeDocument", [main]), **parts}
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml)
    return out.getvalue()
