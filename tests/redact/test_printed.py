"""PDF, scans and RTF, which are released as plain text."""

import base64
import io
import json
import shutil
from pathlib import Path

import pytest

from secfedner import InputError, Profile, redact_files
from secfedner.redact.containers.readings import Readings
from secfedner.redact.lexicon import Entry
from secfedner.redact.recognisers import Recognisers
from secfedner.redact.slips import SlipLexicon
from secfedner.redact.spans import Detection, Record, Scan

pypdfium2 = pytest.importorskip("pypdfium2")
from PIL import Image, ImageDraw  # noqa: E402

from secfedner.redact.containers.printed import ocr  # noqa: E402
from secfedner.redact.containers.printed.reading import OCR_HEADING, PAGES  # noqa: E402

needs_ocr = pytest.mark.skipif(not shutil.which("tesseract"), reason="needs Tesseract")
PROFILE = {"locale": "en_GB", "words": [{"label": "NAME", "values": ["Ada Norberg", "Griffith"]}]}
LETTER = "Ada Norberg takes 25 mg every day."
RELEASED = "[NAME] takes 25 mg every day.\n"
FONTS = (
    "/F<</Subtype/Type1/BaseFont/Helvetica/Encoding<</BaseEncoding/WinAnsiEncoding"
    "/Differences[1/fi]>>>>/S<</Subtype/Type1/BaseFont/Symbol>>"
    "/Typed<</Subtype/Type1/BaseFont/OpenSymbol/Encoding/WinAnsiEncoding>>"
    "/Wrong<</Subtype/Type1/BaseFont/Helvetica/ToUnicode 3 0 R>>"
)
SHIFTED = "begincmap 1 beginbfrange <41> <7a> <0042> endbfrange endcmap"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def text(words, x=20, y=150, font="F", size=12):
    return f"BT /{font} {size} Tf {x} {y} Td ({words}) Tj ET\n"


def picture(image):
    data = image.tobytes().hex()
    header = f"/W {image.width} /H {image.height} /BPC 8 /CS /G /F /AHx"
    return f"q 300 0 0 200 0 0 cm BI {header} ID {data}> EI Q\n"


def pdf(*pages, page_keys="", catalog="", trailer=""):
    def stream(content):
        return f"<</Length {len(content)}>>stream\n{content}\nendstream"

    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>",
        stream(SHIFTED),
    ]
    for content in pages:
        own = f"/Contents {len(objects) + 2} 0 R/Resources<</Font<<{FONTS}>>>>{page_keys}"
        objects += [f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]{own}>>", stream(content)]
    body = "".join(f"{n} 0 obj\n{each}\nendobj\n" for n, each in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer<</Root 1 0 R{trailer}>>\n%%EOF".encode("latin-1")


def scan(words=LETTER):
    page = pypdfium2.PdfDocument(pdf(text(words)))[0]
    return page.render(200 / 72).to_pil().convert("L")


def scribble():
    image = Image.new("L", (830, 550), 255)
    ImageDraw.Draw(image).line([(100 + 9 * n, 200 + 7919 * n % 97) for n in range(60)], 0, 3)
    return image


def saved(image, kind, **settings):
    file = io.BytesIO()
    image.save(file, kind, **settings)
    return file.getvalue()


def release(content, name="a.pdf", profile=PROFILE):
    Path(name).write_bytes(content)
    result = redact_files("rules", name, "out.txt", profile=profile)
    return Path("out.txt").read_text("utf-8"), "\n".join(result.warnings)


@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        ([text(LETTER), ""], RELEASED),
        ([text(r"Dr Grif\001th came.")], "Dr [NAME] came.\n"),
        ([text("We saw Ada Nor-") + text("berg today.", y=136)], "We saw [NAME] today.\n"),
        ([text("We saw Ada", y=50), text("Norberg today.")], "We saw [NAME] today.\n"),
        (
            [
                text("We saw Ada", y=50) + text("Page 1", y=9),
                text("Norberg today.") + text("Page 2", y=9),
            ],
            "We saw [NAME] today. Page 1 Page 2",
        ),
        (
            [
                text("left one")
                + text("left two", y=136)
                + text("right one", 170)
                + text("right two", 170, 136)
            ],
            "left one left two right one right two",
        ),
        (
            [
                text("Sodium")
                + text("Urea", y=136)
                + text("140", 170)
                + text("5.1 mmol/L", 170, 136)
            ],
            "Sodium 140 Urea 5.1 mmol/L",
        ),
        (
            ["BT /F 12 Tf 20 99 Td (4 x 10) Tj 4 Ts /F 8 Tf (9) Tj 0 Ts /F 12 Tf (/L) Tj ET"],
            "4 x 10^9/L",
        ),
        (["BT /F 12 Tf 20 99 Td (50 ) Tj /S 12 Tf (m) Tj /F 12 Tf (g) Tj ET"], "50 µg"),
        (["BT /F 12 Tf 20 99 Td (50 ) Tj /Typed 12 Tf (m) Tj /F 12 Tf (g) Tj ET"], "50 µg"),
        ([text("Shown.") + text("cropped", y=-50) + "3 Tr " + text("hidden", y=99)], "Shown."),
    ],
)
def test_a_text_layer_is_released_in_reading_order(pages, expected):
    released, warnings = release(pdf(*pages))
    assert released.replace("μ", "µ").split() == expected.split()
    assert "OCR" not in warnings


@pytest.mark.parametrize(
    ("line", "notes", "expected"),
    [
        ("50 153 m 63 153 l S", "", "Take 10 mg"),
        ("50 153 13 0.6 re f", "", "Take 10 mg"),
        ("", "<</Subtype/StrikeOut/QuadPoints[50 160 63 160 50 147 63 147]>>", "Take 10 mg"),
        ("50 148.5 m 63 148.5 l S", "", "Take 2510 mg"),
        ("63 153 m 76 153 l S", "", "Take [UNREADABLE] mg"),
        ("0 153 m 300 153 l S", "", "[UNREADABLE] [UNREADABLE] [UNREADABLE]"),
    ],
)
def test_a_cancelled_dose_is_not_released(line, notes, expected):
    released, warnings = release(pdf(text("Take 2510 mg") + line, page_keys=f"/Annots[{notes}]"))
    assert released == f"{expected}\n"
    assert "Struck texts" in warnings or expected != "Take 10 mg"


def test_a_page_that_is_all_struck_out_does_not_come_back_through_ocr():
    page = text("Take 25 mg") + "20 153 m 83 153 l S"
    assert release(pdf(text(LETTER), page))[0] == RELEASED


def test_a_name_that_is_spaced_out_is_found():
    assert release(pdf("4 Tc " + text("DR GRIFFITH"), "4 Tc " + text("1010")))[0].split() == [
        *("D", "R", "[NAME]"),
        *"1010",
    ]


def ruled(rows, edges=(10, 100, 160, 220, 280)):
    page = ""
    for number, row in enumerate(rows):
        y = 150 - 20 * number
        for words, left, right in zip(row, edges, edges[1:], strict=False):
            page += text(words, left + 5, y) + f"0.5 w {left} {y - 6} {right - left} 20 re S\n"
    return page


CHART = [("Drug", "Morning", "Noon", "Night"), ("Insulin", "10", "", "24"), ("Senna", "", "75", "")]
CHART_AS_TEXT = "Drug\tMorning\tNoon\tNight\nInsulin\t10\t\t24\nSenna\t\t75\n"


def test_a_dose_stays_in_its_column():
    assert release(pdf(ruled(CHART)))[0] == CHART_AS_TEXT


def test_cells_that_nearly_touch_make_no_number_together():
    assert release(pdf(ruled([("2", "100")], edges=(10, 25, 60))))[0] == "2\t100\n"


@needs_ocr
@pytest.mark.parametrize("slant", [0, 2])
def test_a_scanned_table_keeps_its_numbers(slant):
    image = pypdfium2.PdfDocument(pdf(ruled(CHART)))[0].render(200 / 72).to_pil().convert("L")
    image = image.rotate(slant, Image.Resampling.BICUBIC, fillcolor=255)
    assert release(saved(image, "PNG"), "a.png")[0].replace("\n\n", "\n").endswith(CHART_AS_TEXT)


@needs_ocr
def test_what_ocr_passes_over_is_marked(monkeypatch):
    words = ocr._words
    monkeypatch.setattr(ocr, "_words", lambda *given: [w for w in words(*given) if w.text != "25"])
    released, _ = release(saved(scan(), "PNG"), "a.png")
    assert released == OCR_HEADING + RELEASED.replace("25", "[UNREADABLE]")


def test_slow_reading_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("secfedner.redact.files._QUICK_SECONDS", 0)
    for name in "a.rtf", "b.rtf":
        Path(name).write_text(r"{\rtf1 Well.}")
    redact_files("rules", ["a.rtf", "b.rtf"], "out", progress=True)
    assert "Reading files 1/2" in capsys.readouterr().err


def test_ticks_and_choices_stand_beside_their_labels():
    box = "<</Subtype/Widget/FT/Btn/T({})/V/{}/AS/{}/AP<</N<</Yes 3 0 R>>>>/Rect[{} 148 {} 158]>>"
    notes = (
        box.format("a", "Yes", "Yes", 80, 90)
        + box.format("b", "Off", "Off", 130, 140)
        + "<</Subtype/Widget/FT/Ch/Ff 131072/T(c)/Opt[[(1)(5 mg)][(2)(10 mg)]]/V(2)"
        "/Rect[80 106 130 122]>>"
    )
    page = text("Allergy:") + text("Yes", 93) + text("No", 143) + text("Dose:", y=110)
    form = pdf(page, page_keys=f"/Annots[{notes}]", catalog="/AcroForm<</Fields[]>>")
    assert " ".join(release(form)[0].split()) == "Allergy: ☒ Yes ☐ No Dose: 10 mg"


def test_a_value_that_is_typed_into_a_gap_stays_in_its_sentence():
    notes = (
        "<</Subtype/Widget/FT/Tx/T(a)/V(25)/Rect[50 146 76 162]>>"
        "<</Subtype/Widget/FT/Tx/T(b)/V(7)/Rect[117 146 136 162]>>"
    )
    page = text("Take ____ mg for ___ days")
    form = pdf(page, page_keys=f"/Annots[{notes}]", catalog="/AcroForm<</Fields[]>>")
    assert release(form)[0].replace("_", " ").split() == ["Take", "25", "mg", "for", "7", "days"]


def test_a_turned_page_keeps_its_lines():
    turned = "0 1 -1 0 200 0 cm " + text("Seen by") + text("Griffith.", y=136)
    assert release(pdf(turned, page_keys="/Rotate 90"))[0] == "Seen by\n[NAME].\n"


def test_a_forms_values_stand_beside_their_labels_and_comments_are_counted():
    notes = (
        "/Annots[<</Subtype/Widget/FT/Tx/T(a)/V(Ada Norberg)/Rect[80 146 200 162]>>"
        "<</Subtype/FreeText/Contents(25 mg)/Rect[80 106 200 122]>>"
        "<</Subtype/Text/Contents(Ask Orlock)/Rect[0 0 9 9]>>]"
    )
    form = pdf(
        text("Name:") + text("Dose:", y=110), page_keys=notes, catalog="/AcroForm<</Fields[]>>"
    )
    released, warnings = release(form)
    assert released == "Name: [NAME]\n\nDose: 25 mg\n"
    assert "ink, stamps and signatures: 1" in warnings


@needs_ocr
@pytest.mark.parametrize(
    "page",
    [
        lambda: picture(scan()) + text("Received", y=20),
        lambda: picture(scan()) + text("Received", y=20) + "3 Tr " + text("Ada takes 75 mg"),
        lambda: text("Ada takes 75 mg") + picture(scan()) + text("Received", y=20),
    ],
)
def test_a_scan_is_read_whatever_text_lies_over_or_under_it(page):
    released, warnings = release(pdf(page()))
    assert released == f"{OCR_HEADING}{RELEASED}\nReceived\n"
    assert "read by OCR" in warnings


@needs_ocr
def test_a_font_that_misnames_its_letters_is_read_by_ocr():
    second = text("She will come back next week with her daughter.", y=136, font="Wrong")
    released, _ = release(pdf(text(LETTER, font="Wrong") + second))
    assert released.startswith(OCR_HEADING + RELEASED + "She will come back")


@needs_ocr
def test_a_list_with_no_common_words_keeps_its_exact_text():
    drugs = ["Ramipril", "Bisoprolol", "Apixaban", "Furosemide", "Lansoprazole", "Digoxin"]
    page = "".join(text(drug, y=150 - 14 * number) for number, drug in enumerate(drugs))
    assert release(pdf(page))[0].split() == drugs


@needs_ocr
@pytest.mark.parametrize("kind", ["exif", "upside down", "fax", "transparent", "16 bits"])
def test_a_scan_is_read_however_it_was_saved(kind):
    image = scan()
    if kind == "exif":
        exif = Image.Exif()
        exif[0x0112] = 6
        content = saved(image.rotate(90, expand=True), "JPEG", exif=exif)
    elif kind == "upside down":
        content = saved(image.rotate(180), "PNG")
    elif kind == "fax":
        squat = image.resize((image.width, image.height // 2)).convert("1", dither=0)
        content = saved(squat, "TIFF", dpi=(204, 98), compression="group3")
    elif kind == "transparent":
        black = Image.new("L", image.size, 0)
        content = saved(Image.merge("LA", [black, image.point(lambda v: 255 - v)]), "PNG")
    else:
        content = saved(image.convert("I").point(lambda v: v * 257).convert("I;16"), "PNG")
    assert release(content, "a.png")[0] == OCR_HEADING + RELEASED


@needs_ocr
def test_each_page_goes_through_ocr_once_and_a_blank_one_is_no_failure(monkeypatch):
    calls, words = [], ocr._words
    monkeypatch.setattr(ocr, "_words", lambda *given: calls.append(1) or words(*given))
    more = [Image.new("L", (830, 550), 240), scan("Seen by Griffith today.")]
    released, _ = release(saved(scan(), "TIFF", save_all=True, append_images=more), "a.tif")
    assert released == f"{OCR_HEADING}{RELEASED}Seen by [NAME] today.\n"
    assert len(calls) == 3


@needs_ocr
def test_a_page_that_cannot_be_read_is_named():
    with pytest.raises(InputError, match=r"a\.pdf: page 2 cannot be read with confidence"):
        release(pdf(text(LETTER), picture(scribble()) + text("Received", y=20)))
    assert not Path("out.txt").exists()


@needs_ocr
def test_micrograms_never_become_another_unit():
    released, _ = release(saved(scan("She takes fentanyl 50 µg every day."), "PNG"), "a.png")
    assert released.split()[-3] in ("[UNREADABLE]", "ug", "µg")


def test_a_missing_program_or_language_is_named(monkeypatch):
    content = saved(scan(), "PNG")
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(ocr, "_installed", lambda program: ["eng"])
    with pytest.raises(InputError, match="apt install tesseract-ocr-deu"):
        release(content, "a.png", {"locale": "de_DE"})
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(InputError, match="needs the program Tesseract"):
        release(content, "a.png")


LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>/ID[(a)(a)]"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", lambda: pdf(text(LETTER), trailer=LOCK), "is encrypted"),
        ("a.pdf", lambda: pdf(*[""] * (PAGES + 1)), "over 1,000 pages"),
        ("a.pdf", lambda: b"%PDF-1.7 Ada", "not a PDF, or is damaged"),
        ("a.png", lambda: saved(Image.new("1", (9000, 9000)), "PNG"), "64 million pixels"),
        ("a.png", lambda: saved(scan(), "PNG")[:300], "is damaged"),
        ("a.rtf", lambda: rb"{\rtf1 Take 10", "cut short"),
        ("a.rtf", lambda: rb"{\rtf1 Take} 10 mg}", "after its last brace"),
        ("a.rtf", lambda: rb"{\rtf1" + b"{" * 2000, "nested over"),
        ("a.rtf", lambda: b"Ada", "not RTF"),
    ],
)
def test_a_file_is_refused_by_name(name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        release(content(), name)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (r"{\header Ada Norberg}{\footer Griffith}Well.", "[NAME] [NAME] Well."),
        (r"Ada Nor{\b be}" + "\r\n" + r"rg caf\'e9 \u181?g", "[NAME] café µg"),
        ("caf\xe9", "café"),
        (r"{\info{\author Orlock}}{\pict\bin6 }Orloc}{\*\atnauthor Orlock}Well.", "Well."),
        (r"Well{\v Orlock}{\*\annotation\plain Orlock}\v Orlock\v0 .", "Well."),
        (r"Take {\deleted 5}{\revised 10} mg", "Take 10 mg"),
        (r"Take {\strike 5}10 mg", "Take 10 mg"),
        (
            r"On 3 {\strike April }May 2021, tel 020 7946 {\strike 0001}0958",
            "On [DATE], tel [PHONE]",
        ),
        (r"Born 14/03/{\strike 1951}", "Born [UNREADABLE]"),
        (r"4 x 10{\super 9}/L, 2{\super nd}", "4 x 10^9/L, 2nd"),
        (r"50 {\f1 m}g {\f1\'b3} 5 {\f1\u-3987\'6d}g", "50 µg ≥ 5 µg"),
        (r'5 {\field{\*\fldinst SYMBOL 109 \\f "Symbol" \\s 10}{\fldrslt\f1\fs20}}g', "5 µg"),
        (r"50 {\f1 q}g", "50 [UNREADABLE]"),
        (r"\trowd 5\cell 10\cell\row", "5 10"),
    ],
)
def test_rtf_is_released_as_it_is_printed(body, expected):
    fonts = r"{\fonttbl{\f0\fswiss Arial;}{\f1\froman\fcharset2{\*\panose 0505}Symbol;}}"
    released, _ = release(rf"{{\rtf1\ansi{fonts}\f0 {body}}}".encode("latin-1"), "a.rtf")
    assert released.split() == expected.split()


def test_released_files_are_named_as_text_and_never_collide():
    Path("in").mkdir()
    for name in "a.pdf", "Griffith.pdf":
        Path("in", name).write_bytes(pdf(text("Seen by Griffith.")))
    Path("in/a.rtf").write_text(r"{\rtf1 Well.}")
    Path("in/a.pdf.txt").write_text("Plain.")
    redact_files("rules", "in", "out", profile=PROFILE)
    released = {path.name: path.read_text() for path in Path("out").iterdir()}
    assert released.pop("a.pdf.txt") == "Plain."
    assert released.pop("a.pdf.txt.txt") == "Seen by [NAME].\n"
    assert released.pop("a.rtf.txt") == "Well.\n"
    (pseudonym,) = released
    assert Path(pseudonym).suffixes == [".txt"] and "Griffith" not in pseudonym
    with pytest.raises(InputError, match=r"ends in \.txt"):
        redact_files("rules", "in/a.pdf", "b.pdf")


@needs_ocr
def test_a_scan_in_fhir_becomes_text_without_its_patients_misread_name():
    data = base64.b64encode(saved(scan("We saw Halv0rsen today."), "PNG")).decode()
    patient = {"resourceType": "Patient", "id": "p1", "name": [{"family": "Halvorsen"}]}
    note = {
        "resourceType": "DocumentReference",
        "subject": {"reference": "Patient/p1"},
        "content": [{"attachment": {"contentType": "image/png", "data": data}}],
    }
    released, _ = release(f"{json.dumps(patient)}\n{json.dumps(note)}\n".encode(), "a.ndjson")
    attachment = json.loads(released.splitlines()[1])["content"][0]["attachment"]
    assert attachment["contentType"] == "text/plain; charset=utf-8"
    assert base64.b64decode(attachment["data"]).decode() == OCR_HEADING + "We saw [NAME] today.\n"


@pytest.mark.parametrize(
    ("phrase", "written", "is_found"),
    [
        ("thornton", "Thomton", True),
        ("william", "WiI1iam", True),
        ("ross", "R0s5", False),
        ("ross", "Ro5s", True),
        ("ilse", "|lse", True),
        ("norberg", "Norherg", True),
        ("halvorsen", "Halv orsen", True),
        ("nunez", "Nuñ3z", False),
        ("4711058", "47l1O58", True),
        ("4711058", "4711O53", True),
        ("mall", "Mail", False),
        ("sol", "501", False),
        ("martin", "Margin", False),
    ],
)
def test_known_values_are_found_through_slips(phrase, written, is_found):
    lexicon = SlipLexicon([Entry(phrase, "NAME", "known", "name" if phrase.isalpha() else "any")])
    found = {span[:2] for span in lexicon.find(f"See {written} now")}
    assert found == ({(4, 4 + len(written))} if is_found else set())


def test_a_misread_word_goes_and_makes_its_span_unsure():
    record = Record(["On 3 May 2021 take 75 mg"], "a", is_ocr=True, misread=[(3, 4), (19, 21)])
    scans = [Scan([Detection(3, 13, "DATE", "pattern")])]
    ((date, dose),) = Recognisers(Profile(locale="en_GB", operators={"DATE": "shift"})).spans(
        record, scans
    )
    assert (date[:3], date.is_unsure) == ((3, 13, "DATE"), True)
    assert dose[:3] == (19, 21, "UNREADABLE")


def test_no_text_waits_on_disk_in_the_clear():
    readings = Readings()
    readings[b"a"], readings[b"b"] = "Ada Norberg", "Griffith"
    assert (readings[b"a"], readings[b"b"]) == ("Ada Norberg", "Griffith")
    readings._file.seek(0)
    assert b"Norberg" not in base64.urlsafe_b64decode(readings._file.read(100))
