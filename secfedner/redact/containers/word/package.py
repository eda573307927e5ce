"""The zip file around a Word document. Its index and its parts' names are written anew."""

import posixpath
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

from lxml import etree

from secfedner.data.nesting import refuse_deep_xml
from secfedner.data.text import Note
from secfedner.errors import InputError
from secfedner.redact.containers.markup import check_size
from secfedner.redact.containers.word.names import ELEMENTS, NAMESPACES, R, W

MOST_ELEMENTS = 1_000_000
STORIES = "document", "header", "footer", "footnotes", "endnotes", "comments"
_KINDS = *STORIES[1:], "styles", "numbering"
_PIECE_BYTES = 1 << 20
_OPC = "http://schemas.openxmlformats.org/package/2006"
_WORD_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.{}+xml"
_DAMAGE = zipfile.BadZipFile, zlib.error, etree.XMLSyntaxError, RuntimeError, EOFError, ValueError


class Part(NamedTuple):
    """One XML file of the package. `link` is the id by which the document refers to it."""

    kind: str
    root: Any
    link: str = ""


@dataclass
class Package:
    """The parts that are kept, with the document first, and what is known of the others."""

    parts: list[Part]
    authors: set[str]
    other_parts: int


def read_package(note: Note) -> Package:
    try:
        with note.binary() as file, zipfile.ZipFile(file) as archive:
            return _Reader(archive, note.name).package()
    except _DAMAGE as error:
        refuse_deep_xml(error, note.name)
        raise _unreadable(note.name) from None


def _unreadable(place: str) -> InputError:
    return InputError(
        f"{place}: this is not a Word file that can be read. Take off any password, and "
        "save it again as a Word document (.docx)."
    )


class _Reader:
    """It counts bytes and elements as it unpacks, so a file past a limit is never held."""

    def __init__(self, archive: zipfile.ZipFile, place: str) -> None:
        self._archive, self._place = archive, place
        self._unread = {e.filename.lower(): e for e in archive.infolist() if not e.is_dir()}
        self._bytes = self._elements = 0

    def package(self) -> Package:
        targets = {kind: name for kind, name, _ in self._links("")}
        main = targets.get("officeDocument", "word/document.xml")
        document = self._parse(main)
        if document is None or document.tag != f"{W}document":
            raise _unreadable(self._place)
        parts = [Part("document", document)]
        for kind, name, link in self._links(main):
            root = self._parse(name) if kind in _KINDS else None
            if root is not None and root.tag in ELEMENTS:
                parts.append(Part(kind, root, link))
        others = sum(not name.endswith((".rels", "[content_types].xml")) for name in self._unread)
        authors = {e.get(f"{W}author", "") for part in parts for e in part.root.iter()}
        properties = self._parse(targets.get("core-properties", "docProps/core.xml"))
        if properties is not None:
            authors |= {e.text or "" for e in properties.iter("{*}creator", "{*}lastModifiedBy")}
        return Package(parts, authors, others)

    def _links(self, source: str) -> list[tuple[str, str, str]]:
        """The kind, the name and the id of each part that `source` refers to."""
        folder, file = posixpath.split(source)
        index = self._parse(posixpath.join(folder, "_rels", f"{file}.rels"))
        links = []
        for entry in () if index is None else index:
            name = posixpath.normpath(posixpath.join("/", folder, entry.get("Target", "")))
            links.append((posixpath.basename(entry.get("Type", "")), name[1:], entry.get("Id", "")))
        return links

    def _parse(self, name: str) -> Any:
        entry = self._unread.pop(name.lower(), None)
        if entry is None:
            return None
        # Word uses no other method, and zipfile would unpack those without a bound.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise _unreadable(self._place)
        self._bytes += entry.file_size
        check_size(self._bytes, self._place)
        pieces = []
        with self._archive.open(entry) as file:
            for piece in iter(lambda: file.read(_PIECE_BYTES), b""):
                self._count_elements(piece)
                pieces.append(piece)
        parser = etree.XMLParser(
            resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
        )
        root = etree.fromstring(b"".join(pieces), parser)
        if root.getroottree().docinfo.doctype:
            raise _unreadable(self._place)
        return root

    def _count_elements(self, piece: bytes) -> None:
        self._elements += piece.count(b"<") - piece.count(b"</")
        if self._elements > MOST_ELEMENTS:
            raise InputError(
                f"{self._place}: a Word file is held whole, and this one has over "
                f"{MOST_ELEMENTS:,} XML elements, such as paragraphs. Split it, or save it as "
                "plain text."
            )


def write_package(parts: list[Part], out: BinaryIO) -> None:
    types = etree.Element(f"{{{_OPC}/content-types}}Types", nsmap={None: f"{_OPC}/content-types"})
    index_type = "application/vnd.openxmlformats-package.relationships+xml"
    _add(types, "Default", Extension="rels", ContentType=index_type)
    outer, inner = _index(), _index()
    files = {"[Content_Types].xml": types, "_rels/.rels": outer}
    files["word/_rels/document.xml.rels"] = inner
    seen, new_links = Counter[str](), {}
    for number, (kind, root, link) in enumerate(parts):
        seen[kind] += 1
        is_numbered = kind in ("header", "footer") or seen[kind] > 1
        name = f"{kind}{seen[kind]}.xml" if is_numbered else f"{kind}.xml"
        files[f"word/{name}"] = root
        content_type = _WORD_TYPE.format("document.main" if kind == "document" else kind)
        _add(types, "Override", PartName=f"/word/{name}", ContentType=content_type)
        if kind == "document":
            _link(outer, "rId1", "officeDocument", f"word/{name}")
        else:
            new_links[link] = f"rId{number}"
            _link(inner, new_links[link], kind, name)
    for part in parts:
        _relink(part.root, new_links)
    with zipfile.ZipFile(out, "w") as archive:
        for name, root in files.items():
            content = etree.tostring(root, encoding="UTF-8", xml_declaration=True, standalone=True)
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def _index() -> Any:
    namespace = f"{_OPC}/relationships"
    return etree.Element(f"{{{namespace}}}Relationships", nsmap={None: namespace})


def _add(parent: Any, name: str, **attributes: str) -> None:
    etree.SubElement(parent, etree.QName(parent.nsmap[None], name), attributes)


def _link(index: Any, link: str, kind: str, target: str) -> None:
    _add(index, "Relationship", Id=link, Type=f"{NAMESPACES['r']}/{kind}", Target=target)


def _relink(root: Any, new_links: dict[str, str]) -> None:
    for reference in list(root.iter(f"{W}headerReference", f"{W}footerReference")):
        if reference.get(f"{R}id") in new_links:
            reference.set(f"{R}id", new_links[reference.get(f"{R}id")])
        else:
            reference.getparent().remove(reference)
