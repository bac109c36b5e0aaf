"""Rows as spreadsheets save them, under pubtx's headings or through a template."""

import csv
from datetime import datetime, timedelta
from hashlib import sha256
from xml.sax.saxutils import escape
from zipfile import ZipFile

import pytest
from board import unstarted_pubtx

pubtx = pytest.fixture(unstarted_pubtx)
KINDS = pytest.mark.parametrize("kind", ["csv", "tsv", "xlsx"])
TARGET = ["--to", "news/alice", "--operation", "post"]
SUMMER = datetime.fromisoformat("2098-07-01 09:05")
HEADINGS = ["No.", "Date", "Text", "Image"]
TEMPLATE = """
name = "post-${vars.id}"
at = "${vars.when}"
timezone = "Europe/Berlin"

[vars]
id = { column = "No." }
when = { column = "Date", default = "" }
text = { column = "Text" }
image = { column = "Image" }

[steps.picture]
if = "${vars.image}"
to = "news/alice"
operation = "image"
files = { file = "${vars.image}" }

[steps.post]
to = "news/alice"
operation = "post"
payload = { text = "${vars.text}", images = ["${picture.id}"] }
"""
SCHEMAS = "http://schemas.openxmlformats.org"
RELATIONS = f"{SCHEMAS}/officeDocument/2006/relationships"


def write_workbook(path, merged=(), **worksheets):
    """A text that starts with = is a formula with no value. `merged` has ranges such as A1:A2."""

    def cell(place, value):
        if str(value).startswith("="):
            return f'<c r="{place}"><f>{value[1:]}</f><v></v></c>'
        if isinstance(value, datetime):
            days = (value - datetime.fromisoformat("1899-12-30")) / timedelta(days=1)
            return f'<c r="{place}" s="1"><v>{days}</v></c>'
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t xml:space="preserve">{escape(value)}</t></is></c>'
        return f'<c r="{place}"><v>{value}</v></c>'

    def row(line, values):
        cells = (cell(f"{chr(ord('A') + column)}{line}", value) for column, value in enumerate(values))
        return f'<row r="{line}">{"".join(cells)}</row>'

    def part(name, root, content):
        namespaces = f'xmlns="{SCHEMAS}/spreadsheetml/2006/main" xmlns:r="{RELATIONS}"'
        book.writestr(f"xl/{name}.xml", f"<{root} {namespaces}>{content}</{root}>")

    def relations(name, kind, targets):
        each = (
            f'<Relationship Id="r{number}" Type="{RELATIONS}/{kind}" Target="{target}"/>'
            for number, target in enumerate(targets, 1)
        )
        namespace = f'xmlns="{SCHEMAS}/package/2006/relationships"'
        book.writestr(name, f"<Relationships {namespace}>{''.join(each)}</Relationships>")

    with ZipFile(path, "w") as book:
        sheets = (f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>' for n, name in enumerate(worksheets, 1))
        part("workbook", "workbook", f"<sheets>{''.join(sheets)}</sheets>")
        part("styles", "styleSheet", '<cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs>')
        relations("_rels/.rels", "officeDocument", ["xl/workbook.xml"])
        relations(
            "xl/_rels/workbook.xml.rels", "worksheet", [f"worksheets/{name}.xml" for name in worksheets]
        )
        ranges = "".join(f'<mergeCell ref="{cells}"/>' for cells in merged)
        merges = ranges and f"<mergeCells>{ranges}</mergeCells>"
        for name, rows in worksheets.items():
            data = "".join(row(line, values) for line, values in enumerate(rows, 1))
            part(f"worksheets/{name}", "worksheet", f"<sheetData>{data}</sheetData>{merges}")


def write_sheet(pubtx, name, rows):
    path = pubtx.folder / name
    if path.suffix == ".xlsx":
        write_workbook(path, Plan=rows)
    else:
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file, "excel" if path.suffix == ".csv" else "excel-tab").writerows(rows)
    return name


def apply(pubtx, *words, code=0):
    return pubtx.cli("apply", *words, caller="author", code=code)


def fill(pubtx, name, rows, *flags, code=0):
    (pubtx.folder / "post.toml").write_text(TEMPLATE)
    return apply(pubtx, "post.toml", "--rows", write_sheet(pubtx, name, rows), *flags, code=code)


@KINDS
def test_rows_are_read_below_a_title_and_under_capitals(pubtx, kind):
    text = ' "Grüße", <you>;\n${all} '
    rows = [["July", "by Ann"], [], ["INTENT", " Payload.Text ", "At"], [" a ", text], [], [2, "two", SUMMER]]
    name = write_sheet(pubtx.start(), f"plan.{kind}", rows)
    assert "has no time zone" in apply(pubtx, name, *TARGET, code=1)
    apply(pubtx, name, *TARGET, "--timezone", "America/New_York", code=5)
    assert (pubtx.news.texts(), pubtx.step("a")["state"]) == ([text], "STATE_VERIFIED")
    assert pubtx.step("2")["sendAfterTime"] == "2098-07-01T13:05:00Z"


@KINDS
def test_a_template_makes_a_publication_of_each_row(pubtx, kind):
    (pubtx.start().folder / "cat.png").write_text("cat")
    rows = [
        ["Our month"],
        ["no.", "DATE", "Text", "Image", "Notes"],
        [1, "", "cat", " cat.png ", "ask Bob"],
        [2, "", "${vars.id}"],
        [3, SUMMER, "summer"],
        [4, "2098-01-02 9:05", "winter"],
        [5, "", "", "", "to be written"],
    ]
    fill(pubtx, f"plan.{kind}", rows, code=5)
    [image] = pubtx.news.held["images"].values()
    posts = {post["text"]: post["images"] for post in pubtx.news.posts.values()}
    assert (posts, image["sha256"]) == ({"cat": [image["id"]], "${vars.id}": []}, sha256(b"cat").hexdigest())
    times = [pubtx.step(f"post-{number}/post")["sendAfterTime"] for number in (3, 4)]
    assert times == ["2098-07-01T07:05:00Z", "2098-01-02T08:05:00Z"]


def test_a_day_and_month_that_could_be_swapped_need_an_order(pubtx):
    rows = [HEADINGS, [1, "01/02/2098 9:00", "one"]]
    assert "date_order" in fill(pubtx.start(), "plan.csv", rows, code=1)
    for order, time in ("dmy", "2098-02-01T08:00:00Z"), ("mdy", "2098-01-02T08:00:00Z"):
        fill(pubtx, "plan.csv", rows, "--date-order", order, code=5)
        assert pubtx.step("post-1/post")["sendAfterTime"] == time


def test_the_worksheet_is_the_one_with_the_headings_or_the_named_one(pubtx):
    path, headings = pubtx.start().folder / "plan.xlsx", ["intent", "payload.text"]
    write_workbook(path, Notes=[["Read me"]], May=[headings, ["a", "may"]])
    apply(pubtx, path.name, *TARGET)
    write_workbook(path, May=[headings, ["a", "may"]], June=[headings, ["b", "june"]])
    assert '"May", "June"' in apply(pubtx, path.name, *TARGET, code=1)
    apply(pubtx, path.name, *TARGET, "--sheet", "june")
    assert pubtx.news.texts() == ["june", "may"]


def test_a_merged_cell_fills_its_rows(pubtx):
    rows = [["intent", "at", "payload.text"], ["a", SUMMER, "one"], ["b", "", "two"], ["c", "", "three"]]
    write_workbook(pubtx.start().folder / "plan.xlsx", merged=["B2:B3"], Plan=rows)
    apply(pubtx, "plan.xlsx", *TARGET, "--timezone", "UTC", code=5)
    assert [pubtx.step(name)["sendAfterTime"] for name in "ab"] == ["2098-07-01T09:05:00Z"] * 2
    assert pubtx.news.texts() == ["three"]


def test_a_formula_with_no_value_is_refused(pubtx):
    rows = [["intent", "payload.text", "at"], ["a", "one", SUMMER], ["b", "two", "=C2+1"]]
    shown = apply(pubtx, write_sheet(pubtx.start(), "plan.xlsx", rows), *TARGET, "--timezone", "UTC", code=1)
    assert "plan.xlsx:3:" in shown and "formula with no value" in shown and not pubtx.news.writes


def test_a_stray_comma_is_refused_though_the_last_cell_is_blank(pubtx):
    (pubtx.start().folder / "plan.csv").write_text("intent,payload.text,labels.topic\na,Hello, world,\n")
    assert "cell 4 has no column" in apply(pubtx, "plan.csv", *TARGET, code=1)
    assert not pubtx.news.writes


def test_a_path_from_a_cell_stays_in_the_folder_of_the_sheet(pubtx):
    outside = pubtx.start().folder / "art" / "cat.png"
    for name in "art", "sheets":
        (pubtx.folder / name).mkdir()
    outside.write_text("cat")
    (pubtx.folder / "sheets" / "link.png").symlink_to(outside)
    for path in "../art/cat.png", str(outside), "link.png":
        assert "--allow-folder" in fill(pubtx, "sheets/plan.csv", [HEADINGS, [1, "", "one", path]], code=1)
        own = write_sheet(pubtx, "sheets/own.csv", [["intent", "files.file"], ["a", path]])
        assert "--allow-folder" in apply(pubtx, own, "--to", "news/alice", "--operation", "image", code=1)
    assert not pubtx.news.writes
    fill(pubtx, "sheets/plan.csv", [HEADINGS, [1, "", "one", "../art/cat.png"]], "--allow-folder", "art")
    assert len(pubtx.news.held["images"]) == 1


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_one_run_names_every_bad_row(pubtx, kind):
    rows = [
        ["intent", "payload.text", "at", "to"],
        ["good", "one"],
        ["b", "two", "soon"],
        ["c", "#REF!"],
        ["good", "again"],
        ["", "no id"],
        ["d", "four", "", "nowhere/alice"],
        ["e", "five", "2001-01-01T00:00Z"],
    ]
    shown = apply(pubtx, write_sheet(pubtx.start(), f"plan.{kind}", rows), *TARGET, code=1)
    assert [line for line in range(1, 9) if f"plan.{kind}:{line}:" in shown] == [3, 4, 5, 6, 7, 8]
    assert not pubtx.news.writes


DEEP = 100_000
STEP = 'name = "n"\n[steps.a]\nto = "news/alice"\noperation = "post"\n'
NESTED = {
    "column.csv": f"intent,payload{'.a' * DEEP}\na,text",
    "cell.csv": f"intent,payload\na,{'[' * DEEP}{']' * DEEP}",
    "value.jsonl": f'{{"intent": "a", "payload": {"[" * DEEP}{"]" * DEEP}}}',
    "key.jsonl": f'{{"intent": "a", "payload{".a" * DEEP}": "text"}}',
    "value.toml": f"{STEP}payload.text = {'[' * DEEP}{']' * DEEP}",
    "key.toml": f"{STEP}payload{'.a' * DEEP} = 1",
}


@pytest.mark.parametrize("name", NESTED)
def test_deep_nesting_is_refused(pubtx, name):
    (pubtx.start().folder / name).write_text(NESTED[name])
    shown = apply(pubtx, name, *([] if name.endswith("toml") else TARGET), code=1)
    assert name in shown and any(word in shown for word in ("nested", "recurs", "deep"))


def test_text_that_is_not_utf_8_is_refused(pubtx):
    (pubtx.start().folder / "plan.csv").write_bytes("intent,payload.text\na,Grüße".encode("cp1252"))
    assert "UTF-8" in apply(pubtx, "plan.csv", *TARGET, code=1)


def test_a_second_download_with_rewritten_ids_publishes_nothing_twice(pubtx):
    folder = pubtx.start().folder
    (folder / "rows.csv").write_text("intent,payload.text\n001,one\n")
    (folder / "rows (1).csv").write_text("intent,payload.text\n1,one\n")
    apply(pubtx, "rows.csv", *TARGET)
    assert "001" in apply(pubtx, "rows (1).csv", *TARGET, code=1)
    assert pubtx.news.texts() == ["one"]
