"""A Word file: its body, tables, headers, footers, notes and comments.

Only parts and markup that are known to hold no other text are kept. Pictures, text boxes, embedded
objects, deleted text, field codes, links and the file's properties are removed.
"""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from lxml import etree

from secfedner.data.text import Note
from secfedner.errors import InputError
from secfedner.redact.containers.markup import Runs, check_size
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.profile import AUTHOR_LABEL
from secfedner.redact.spans import Record

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_R = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
_STORIES = re.compile(r"word/(document\d*|header\d*|footer\d*|footnotes|endnotes|comments)\.xml")
_LOOKS = re.compile(r"word/(styles|numbering)\.xml")
_INDEX = re.compile(r"\[Content_Types\]\.xml|_rels/\.rels|word/_rels/document\d*\.xml\.rels")
_PROPERTIES = "docProps/core.xml"
_REMOVED = (
    "Pictures, text boxes, objects, deleted text, field codes and properties that were removed"
)
# With all that is in them. So is any element of another namespace.
_HIDDEN = re.compile(
    r"drawing|pict|object|altChunk|subDoc|contentPart|background|del|moveFrom|ffData|fldData|sdtPr"
    r"|sdtEndPr|smartTagPr|customXmlPr|printerSettings|numPicBullet|lvlPicBulletId|ruby|aliases"
    r"|tbl(Caption|Description)|(bookmark|perm|move(From|To)Range|customXml\w+Range)(Start|End)|\w+Change"
)
# These go, and what is in them stays.
_WRAPPERS = ("hyperlink", "fldSimple", "smartTag", "customXml", "ins", "moveTo")
_STYLE_USES = re.split(" ", "pStyle rStyle tblStyle basedOn next link styleLink numStyleLink")
_GAPS = {
    "p": "\n",
    "tab": "\t",
    "ptab": "\t",
    "br": "\n",
    "cr": "\n",
    "noBreakHyphen": "-",
    "tr": "\n",
    "sym": " ",
}
_PAGE_FIELD = re.compile(r"\s*(PAGE|NUMPAGES)\s*(\\\* MERGEFORMAT\s*)?")


def walk_docx(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    parts, removed = _read(note)
    properties = parts.pop(_PROPERTIES, ())
    authors = {e.text for e in properties if str(e.tag).endswith(("}creator", "}lastModifiedBy"))}
    stories = []
    _rename_styles(parts)
    for name, root in parts.items():
        if _INDEX.fullmatch(name):
            _forget_missing(name, root, parts)
            continue
        authors |= {element.get(f"{_W}author") for element in root.iter()}
        removed += _clean(root)
        if _STORIES.fullmatch(name):
            stories.append(_runs(root))
    remarks.notices.add(_REMOVED, note.name, removed)
    # By itself, one word is as likely to be "admin" or "user" as a name.
    known = [
        (author, AUTHOR_LABEL) for author in sorted(filter(None, authors)) if author.split()[1:]
    ]
    record = Record([story.text for story in stories], note.name, known=known)
    yield record
    if out:
        for story, edits in zip(stories, record.edits, strict=True):
            story.edit(edits)
        with zipfile.ZipFile(out, "w") as archive:
            for name, root in parts.items():
                content = etree.tostring(
                    root, encoding="UTF-8", xml_declaration=True, standalone=True
                )
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def _read(note: Note) -> tuple[dict[str, Any], int]:
    """The parts that are kept, and the number of the others."""
    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
    )
    try:
        with note.binary() as file, zipfile.ZipFile(file) as archive:
            every = archive.infolist()
            wanted = [
                e
                for e in every
                if e.filename == _PROPERTIES
                or any(kind.fullmatch(e.filename) for kind in (_STORIES, _LOOKS, _INDEX))
            ]
            check_size(sum(each.file_size for each in wanted), note.name)
            parts = {e.filename: etree.fromstring(archive.read(e), parser) for e in wanted}
    except (zipfile.BadZipFile, zlib.error, etree.XMLSyntaxError, RuntimeError, EOFError):
        parts = {}
    has_entities = any(root.getroottree().docinfo.doctype for root in parts.values())
    if has_entities or not any(root.tag == f"{_W}document" for root in parts.values()):
        raise InputError(
            f"{note.name}: this is not a Word file that can be read. Take off any password, and "
            "save it again as a Word document (.docx)."
        )
    return parts, sum(each.filename.startswith(("docProps/", "customXml/")) for each in every)


def _forget_missing(name: str, index: Any, parts: dict[str, Any]) -> None:
    folder = posixpath.dirname(posixpath.dirname(name))
    for entry in list(index):
        target = entry.get("Target") or entry.get("PartName")
        if target and posixpath.normpath(posixpath.join("/", folder, target))[1:] not in parts:
            index.remove(entry)


def _rename_styles(parts: dict[str, Any]) -> None:
    """A user may have called a style "Norberg letterhead"."""
    styles = (each for root in parts.values() for each in root.iter(f"{_W}style"))
    renamed = {}
    for number, style in enumerate(s for s in styles if s.get(f"{_W}customStyle")):
        renamed[style.get(f"{_W}styleId")] = new = f"Custom{number}"
        style.set(f"{_W}styleId", new)
        for name in style.iterchildren(f"{_W}name"):
            name.set(f"{_W}val", new)
    for root in parts.values():
        for use in root.iter(*(_W + name for name in _STYLE_USES)):
            if new := renamed.get(use.get(f"{_W}val"), ""):
                use.set(f"{_W}val", new)


def _clean(root: Any) -> int:
    tags = {element.tag for element in root.iter()}
    hidden = [tag for tag in tags if not tag.startswith(_W) or _HIDDEN.fullmatch(tag[len(_W) :])]
    removed = sum(1 for _ in root.iter(*hidden)) if hidden else 0
    etree.strip_elements(root, *hidden, with_tail=False)
    etree.strip_tags(root, *(_W + name for name in _WRAPPERS))
    for element in root.iter():
        for name in ("author", "initials"):
            if _W + name in element.attrib:
                element.set(_W + name, "")
        is_reference = element.tag.endswith(("headerReference", "footerReference"))
        for name in list(element.attrib):
            is_own = name.startswith(_W) or (is_reference and name == f"{_R}id")
            if not is_own or name == f"{_W}date":
                del element.attrib[name]
        element.tail = None
        if element.tag == f"{_W}t":
            element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
        elif not _PAGE_FIELD.fullmatch(element.text or ""):
            removed += bool((element.text or "").strip())
            element.text = None
    return removed


def _runs(root: Any) -> Runs:
    runs = Runs()
    for element in root.iter():
        name = element.tag[len(_W) :]
        if name == "t":
            runs.add(element, "text")
        elif name == "p" and element.getparent().tag == f"{_W}tc":
            # A cell's label and the value in the next cell are read as one line.
            runs.separate("\n" if element.getparent().find(element.tag) is not element else "\t")
        elif name in _GAPS and element.getparent().tag != f"{_W}tabs":
            runs.separate(_GAPS[name])
    return runs
