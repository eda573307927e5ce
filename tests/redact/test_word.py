"""A Word file keeps what a reader sees, and no typed text that was not searched."""

import io
import re
import zipfile

import docx
import pytest
from lxml import etree

from secfedner.data.text import Note
from secfedner.redact.containers.docx import walk_docx
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.containers.word.authors import people_among
from secfedner.redact.containers.word.names import NAMESPACES, M, W
from secfedner.redact.key import Key
from secfedner.redact.profile import Profile

OTHERS = {
    "mc": "http://schemas.openxmlformats.org/markup-compatibility/2006",
    "a": "http://schemas.openxmlformats.org/drawingml/2006/main",
    "w14": "http://schemas.microsoft.com/office/word/2010/wordml",
    "se": "http://schemas.microsoft.com/office/word/2015/wordml/symex",
    "v": "urn:schemas-microsoft-com:vml",
    "x": "urn:Norberg",
}
XMLNS = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in (NAMESPACES | OTHERS).items())
ROOTS = {"header": "hdr", "styles": "styles", "numbering": "numbering", "settings": "settings"}


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(text):
    return f"<w:p>{run(text)}</w:p>"


def field(code, data="", result=None):
    shown = "" if result is None else f'<w:r><w:fldChar w:fldCharType="separate"/></w:r>{result}'
    return (
        f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar></w:r>'
        f"<w:r><w:instrText>{code}</w:instrText></w:r>{shown}"
        '<w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )


def ruby(base, reading):
    inner = f"<w:rt>{run(reading)}</w:rt><w:rubyBase>{run(base)}</w:rubyBase>"
    return f"<w:r><w:ruby><w:rubyPr/>{inner}</w:ruby></w:r>"


def text_box(content):
    box = f"<w:txbxContent>{content}</w:txbxContent>"
    return (
        f"<w:r><mc:AlternateContent><mc:Choice><w:drawing>{box}</w:drawing></mc:Choice>"
        f"<mc:Fallback><w:pict>{box}</w:pict></mc:Fallback></mc:AlternateContent></w:r>"
    )


class Released:
    """A Word file in which "Norberg" and "Lind-Okafor" are replaced wherever they are searched."""

    def __init__(self, folder, body, **parts):
        path = folder / "a.docx"
        links = "".join(
            f'<Relationship Id="Norberg-{kind}" Type="t/{kind}" Target="Norberg-{kind}.xml"/>'
            for kind in parts
        )
        with zipfile.ZipFile(path, "w") as archive:
            content = f"<w:document {XMLNS}><w:body>{body}</w:body></w:document>"
            archive.writestr("word/document.xml", content)
            archive.writestr("word/_rels/document.xml.rels", f"<all>{links}</all>")
            for kind, xml in parts.items():
                root = f"w:{ROOTS[kind]}"
                archive.writestr(f"word/Norberg-{kind}.xml", f"<{root} {XMLNS}>{xml}</{root}>")
        out, remarks = io.BytesIO(), Remarks()
        for record in walk_docx(Note(path, None), Options(Profile(), Key()), remarks, out):
            self.searched = record.texts
            record.edits = [
                [(*found.span(), "[PER]") for found in re.finditer("Norberg|Lind-Okafor", text)]
                for text in record.texts
            ]
        self.warnings, self.document = "\n".join(remarks.notices.warnings()), docx.Document(out)
        with zipfile.ZipFile(out) as archive:
            self.xml = " ".join(name + archive.read(name).decode() for name in archive.namelist())
            self.root = etree.fromstring(archive.read("word/document.xml"))
        self.shown = "".join(each.text or "" for each in self.root.iter(f"{W}t", f"{M}t"))
        assert "norberg" not in self.xml.lower()


CHOICES = '<w:listEntry w:val="Norberg"/><w:listEntry w:val="severe"/>'
FRACTION = "<m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>"
SHOWN = {
    "ticked": (field("FORMCHECKBOX", "<w:checkBox><w:checked/></w:checkBox>"), "☒"),
    "ticked by default": (field("", '<w:checkBox><w:default w:val="1"/></w:checkBox>'), "☒"),
    "unticked": (
        field("", '<w:checkBox><w:default w:val="1"/><w:checked w:val="false"/></w:checkBox>'),
        "☐",
    ),
    "drop-down": (field("", f'<w:ddList><w:result w:val="1"/>{CHOICES}</w:ddList>'), "severe"),
    "first choice": (field("FORMDROPDOWN", f"<w:ddList>{CHOICES}</w:ddList>"), "[PER]"),
    "control": (
        '<w:sdt><w:sdtPr><w:alias w:val="Norberg"/><w:comboBox><w:listItem w:value="Norberg"/>'
        f"</w:comboBox></w:sdtPr><w:sdtContent>{run('mild')}</w:sdtContent></w:sdt>",
        "mild",
    ),
    "control with only a state": (
        '<w:sdt><w:sdtPr><w14:checkbox><w14:checked w14:val="1"/></w14:checkbox></w:sdtPr>'
        "<w:sdtContent/></w:sdt>",
        "☒",
    ),
    "merged field": (field("MERGEFIELD Norberg", result=run("Norberg")), "[PER]"),
    "button": (field("MACROBUTTON Norberg no rash"), "no rash"),
    "old equation": (field(r"EQ \f(1,2)"), r"\f(1,2)"),
    "simple field": (r'<w:fldSimple w:instr="SYMBOL 181 \f Arial"/>', "µ"),
    "emoji": ('<w:r><se:symEx se:font="Segoe UI Emoji" se:char="2714"/></w:r>', "✔"),
    "name in symbols": (
        '<w:r><w:sym w:font="Arial" w:char="004E"/></w:r>' + run("orberg"),
        "[PER]",
    ),
    "equation": (f"<m:oMath>{FRACTION}<m:r><m:t> Norberg</m:t></m:r></m:oMath>", "12 [PER]"),
    "smart tag": (f'<w:smartTag w:element="Norberg">{run("Norberg")}</w:smartTag>', "[PER]"),
    "unknown wrapper": (f"<x:Norberg>{run('asthma')}</x:Norberg>", "asthma"),
    "ruby": (ruby("肺炎", "はいえん"), "はいえん肺炎"),
    "ruby over a name": (ruby("Norberg", "ノルベリ"), "[PER]"),
    "name in ruby": (ruby("母", "Norberg"), "[PER]母"),
    "boxes": (
        text_box(f"<w:p>{run('a')}{text_box(paragraph('b'))}</w:p>")
        + text_box(paragraph("Norberg")),
        "ab[PER]",
    ),
    "shape": ("<w:r><w:drawing><a:p><a:t>DNR</a:t></a:p></w:drawing></w:r>", "DNR"),
    "word art": ('<w:r><w:pict><v:textpath string="Norberg"/></w:pict></w:r>', "[PER]"),
}


@pytest.mark.parametrize(("content", "shown"), SHOWN.values(), ids=SHOWN)
def test_what_a_reader_sees_is_kept_and_redacted(tmp_path, content, shown):
    assert Released(tmp_path, f"<w:p>{content}</w:p>").shown == shown


def test_a_symbol_keeps_the_font_that_gives_it_its_meaning(tmp_path):
    micro = '<w:r><w:rPr><w:rFonts w:ascii="Norberg Symbol"/></w:rPr><w:t>m</w:t></w:r>'
    tick = '<w:r><w:sym w:font="Wingdings 2" w:char="F052"/></w:r>'
    code = field(r'SYMBOL 109 \f "Symbol"')
    root = Released(tmp_path, f"<w:p>{micro}{tick}{code}</w:p>").root
    assert [each.values() for each in root.iter(f"{W}rFonts", f"{W}sym")] == [
        ["Symbol"],
        ["Wingdings 2", "F052"],
        ["Symbol", "006D"],
    ]


def test_a_fraction_stays_one_and_a_page_number_stays_a_field(tmp_path):
    page = field(r" PAGE \* Arabic \* MERGEFORMAT ", result=run("1"))
    released = Released(tmp_path, f"<w:p><m:oMath>{FRACTION}</m:oMath>{page}</w:p>")
    assert released.searched[0].split() == ["1/2", "1"]
    assert released.root.findtext(f".//{M}den//{M}t") == "2"
    assert released.root.findtext(f".//{W}instrText") == "PAGE"


def test_a_non_breaking_hyphen_goes_with_a_name_and_otherwise_stays(tmp_path):
    hyphen = "<w:r><w:noBreakHyphen/></w:r>"
    released = Released(tmp_path, f"<w:p>{hyphen.join(map(run, ['Lind', 'Okafor: 1', '2']))}</w:p>")
    assert released.document.paragraphs[0].text == "[PER]: 1-2"
    assert released.xml.count("noBreakHyphen") == 1


def test_a_row_is_a_line_with_tabs_between_its_cells(tmp_path):
    control = f"<w:sdt><w:sdtContent>{paragraph('4471')}</w:sdtContent></w:sdt>"
    row = f"<w:tr><w:tc>{paragraph('MRN')}<w:p/></w:tc><w:tc><w:p/>{control}</w:tc></w:tr>"
    second = f"<w:tr><w:tc>{paragraph('a')}{paragraph('b')}</w:tc></w:tr>"
    released = Released(tmp_path, f"<w:tbl>{row}{second}</w:tbl>{paragraph('End')}")
    assert released.searched == ["\n\nMRN\t4471\n\na\n\nb\n\nEnd"]


def test_typed_text_outside_the_body_is_redacted_or_removed_and_counted(tmp_path):
    released = Released(
        tmp_path,
        '<w:p w:norberg="1" x:by="Norberg"><w:pPr><w:pStyle w:val="Norberg"/></w:pPr>'
        '<w:bookmarkStart w:id="1" w:name="Norberg"/><w:Norberg/><x:note>Norberg</x:note>'
        '<w:r><w:rPr><w:rStyle w:val="norbergUndefined"/><w:lang w:val="norberg"/>'
        '<w:rFonts w:ascii="Norberg Hand" w:hAnsi="Times New Roman"/></w:rPr><w:t>Well</w:t>'
        '<w:drawing><x:docPr descr="Norberg"/></w:drawing><w:object/></w:r>'
        "<w:del><w:r><w:delText>Norberg</w:delText></w:r></w:del></w:p>"
        '<w:tbl><w:tblPr><w:tblCaption w:val="Norberg"/></w:tblPr></w:tbl>'
        '<w:sectPr><w:headerReference w:type="default" r:id="Norberg-header"/></w:sectPr>',
        header=paragraph("For Norberg"),
        settings='<w:docVars><w:docVar w:name="patient" w:val="Norberg"/></w:docVars>',
        styles='<w:latentStyles><w:lsdException w:name="Norberg"/></w:latentStyles>'
        '<w:style w:type="paragraph" w:styleId="Norberg"><w:name w:val="heading 1"/></w:style>'
        '<w:style w:type="paragraph" w:styleId="a"><w:name w:val="Norberg letter"/></w:style>',
        numbering='<w:abstractNum w:abstractNumId="0"><w:name w:val="Norberg"/><w:lvl w:ilvl="0">'
        '<w:numFmt w:val="custom" w:format="Norberg"/><w:lvlText w:val="Norberg%1, day %2:"/>'
        "</w:lvl></w:abstractNum>",
    )
    assert 'w:val="[PER]%1, day %2:"' in released.xml and "Times New Roman" in released.xml
    assert released.document.paragraphs[0].style.name == "Heading 1"
    assert released.document.sections[0].header.paragraphs[0].text == "For [PER]"
    counts = dict(re.findall(r"(?m)^(\w+).*?: (\d+) \(", released.warnings))
    expected = {"Parts": 1, "Names": 2, "Tracked": 1, "Links": 2, "Pictures": 1, "Embedded": 1}
    assert counts == {word: str(count) for word, count in (expected | {"Texts": 1}).items()}


@pytest.mark.parametrize(
    ("author", "people"),
    [
        ("Microsoft Office User", []),
        ("Usuario de Microsoft Office", []),
        ("Ward Clerk", []),
        ("Acute Pain Team", []),
        ("Staff Nurse", []),
        ("admin", []),
        ("Jane Ward", ["Jane Ward"]),
        ("Nurse Oyelaran Quill", ["Oyelaran Quill"]),
        ("Ada Norberg Radiology", ["Ada Norberg"]),
        ("Norberg, Ada (Chest Pain Unit)", ["Norberg, Ada"]),
        ("NORBERG, Ada (CHEST PAIN)", ["NORBERG, Ada"]),
    ],
)
def test_only_people_among_the_authors_are_sought(author, people):
    assert people_among([author]) == people
