"""Writes an .xlsx workbook as a spreadsheet saves one: texts are shared, and a date is a number with a format."""

from datetime import UTC, datetime, timedelta
from string import ascii_uppercase
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

SCHEMAS = "http://schemas.openxmlformats.org"
MAIN = f'xmlns="{SCHEMAS}/spreadsheetml/2006/main"'
RELATIONS = f"{SCHEMAS}/officeDocument/2006/relationships"
DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)


def relations(**targets):
    each = (
        f'<Relationship Id="{kind}" Type="{RELATIONS}/{kind}" Target="{to}"/>' for kind, to in targets.items()
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{"".join(each)}</Relationships>'


def save(path, rows):
    """A cell is a text, a number, a datetime, which loses its zone, or None."""
    texts = {}

    def cell(place, value):
        if isinstance(value, datetime):
            return f'<c r="{place}" s="1"><v>{(value.replace(tzinfo=UTC) - DAY_ZERO) / timedelta(days=1)}</v></c>'
        if isinstance(value, str):
            return f'<c r="{place}" t="s"><v>{texts.setdefault(value, len(texts))}</v></c>'
        return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'

    data = ""
    for line, row in enumerate(rows, 1):
        cells = (cell(f"{ascii_uppercase[column]}{line}", value) for column, value in enumerate(row))
        data += f'<row r="{line}">{"".join(cells)}</row>'
    shared = "".join(f'<si><t xml:space="preserve">{escape(text)}</t></si>' for text in texts)
    sheets = '<sheets><sheet name="Posts" sheetId="1" r:id="worksheet"/></sheets>'
    parts = {
        "sheet.main": f'<workbook {MAIN} xmlns:r="{RELATIONS}">{sheets}</workbook>',
        "worksheet": f"<worksheet {MAIN}><sheetData>{data}</sheetData></worksheet>",
        "sharedStrings": f"<sst {MAIN}>{shared}</sst>",
        "styles": f'<styleSheet {MAIN}><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>',
    }
    names = {
        "worksheet": "worksheets/sheet1.xml",
        "sharedStrings": "sharedStrings.xml",
        "styles": "styles.xml",
    }
    types = (
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    )
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for kind, content in parts.items():
            name = f"xl/{names.get(kind, 'workbook.xml')}"
            archive.writestr(name, content)
            media_type = f"application/vnd.openxmlformats-officedocument.spreadsheetml.{kind}+xml"
            types += f'<Override PartName="/{name}" ContentType="{media_type}"/>'
        archive.writestr(
            "[Content_Types].xml", f'<Types xmlns="{SCHEMAS}/package/2006/content-types">{types}</Types>'
        )
        archive.writestr("_rels/.rels", relations(officeDocument="xl/workbook.xml"))
        archive.writestr("xl/_rels/workbook.xml.rels", relations(**names))
