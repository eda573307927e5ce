"""Remove all markup but that which is known to hold no typed text, and count what goes."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from lxml import etree

from secfedner.redact.containers.word import names
from secfedner.redact.containers.word.names import TEXTS, VAL, M, R, W, tags

_PICTURES = "Pictures, shapes, charts and diagrams that were removed, with their alt text"
_OBJECTS = "Embedded documents, objects and ActiveX controls that were removed, with all they show"
_LABELS = "Links, bookmarks, table descriptions, and names and lists of controls that were removed"
_LOOKS = "Names of styles and fonts that were removed, since a user may have typed them"
_UNKNOWN = "Texts in unknown markup that were removed"
# These go with all that is in them.
_REMOVED = {
    **dict.fromkeys(tags(W, "drawing pict contentPart background numPicBullet"), _PICTURES),
    **dict.fromkeys(tags(W, "object control altChunk subDoc"), _OBJECTS),
    **dict.fromkeys(tags(W, "bookmarkStart tblCaption tblDescription sdtPr"), _LABELS),
    f"{W}aliases": _LOOKS,
}
# Of these, the text stays.
_LABELLED = tags(W, "hyperlink smartTag customXml")
_CONTENT = *TEXTS, *tags(W, "p r tc")
_UNWRAPPED = "unwrapped"
_SETTING = re.compile(
    r"-?[0-9]{1,10}(?:\.[0-9]{1,16})?(?:%|pt|pc|pi|cm|mm|in)?|[0-9A-Fa-f]{2,8}|[01]{12}"
    r"|[a-z][A-Za-z0-9-]{0,30}"
)
_LANGUAGE = re.compile(r"[a-z]{2,3}(?:-[A-Z][a-z]{3})?(?:-[A-Z]{2})?")
_SIGNS = tags(M, "chr begChr sepChr endChr")
# An earlier step has checked or replaced each of these, or a later one will.
_SEEN_TO = {
    *((tag, VAL) for tag in (*names.STYLE_USES, f"{W}name", f"{W}lvlText")),
    (f"{W}style", f"{W}styleId"),
    (f"{W}fldSimple", f"{W}instr"),
    (f"{W}headerReference", f"{R}id"),
    (f"{W}footerReference", f"{R}id"),
}
_SPACE = "{http://www.w3.org/XML/1998/namespace}space"


def rename_styles(roots: Sequence[Any], removed: Counter[str]) -> None:
    """A user may have called a style "Norberg letterhead". Not every program marks it as custom."""
    new_ids = {}
    styles = (style for root in roots for style in root.iter(f"{W}style"))
    for number, style in enumerate(styles):
        old_id, new_id = style.get(f"{W}styleId", ""), f"Custom{number}"
        new_ids[old_id] = old_id if names.BUILT_IN_STYLE.fullmatch(old_id) else new_id
        style.set(f"{W}styleId", new_ids[old_id])
        for name in style.iterchildren(f"{W}name"):
            if not names.BUILT_IN_STYLE.fullmatch(name.get(VAL, "")):
                name.set(VAL, new_id)
                removed[_LOOKS] += 1
    for root in roots:
        for element in list(root.iter(f"{W}name", *names.STYLE_USES)):
            parent, old_id = element.getparent(), element.get(VAL, "")
            if element.tag == f"{W}name":
                if parent.tag != f"{W}style":
                    parent.remove(element)
            elif old_id in new_ids:
                element.set(VAL, new_ids[old_id])
            elif not names.BUILT_IN_STYLE.fullmatch(old_id):
                parent.remove(element)


def clean(root: Any, removed: Counter[str]) -> None:
    for element in root.iter(*_REMOVED):
        removed[_REMOVED[element.tag]] += 1
    etree.strip_elements(root, *_REMOVED)
    _remove_unknown_elements(root, removed)
    for element in root.iter():
        for name, value in element.items():
            if not _is_safe(element.tag, name, value):
                _remove_attribute(element, name, removed)
        if element.tail and element.tail.strip():
            removed[_UNKNOWN] += 1
        element.tail = None
        if element.tag in TEXTS:
            element.set(_SPACE, "preserve")
        elif element.text and element.tag != f"{W}instrText":
            if element.text.strip():
                removed[_UNKNOWN] += 1
            element.text = None
    for comment in root.iter(f"{W}comment"):
        comment.set(f"{W}author", "")  # Word requires one
    # The address of a namespace is free text too.
    etree.cleanup_namespaces(root, top_nsmap=names.NAMESPACES)


def _remove_unknown_elements(root: Any, removed: Counter[str]) -> None:
    """One that is wrapped around content gives way to it."""
    waiting = [root]
    while waiting:
        parent = waiting.pop()
        for element in list(parent):
            if element.tag in names.ELEMENTS:
                waiting.append(element)
            elif next(element.iter(*_CONTENT), None) is not None:
                if element.tag in _LABELLED:
                    removed[_LABELS] += 1
                element.tag = _UNWRAPPED
                waiting.append(element)
            else:
                if any(text.strip() for text in element.itertext()):
                    removed[_UNKNOWN] += 1
                parent.remove(element)
    etree.strip_tags(root, _UNWRAPPED)


def _remove_attribute(element: Any, name: str, removed: Counter[str]) -> None:
    value = element.attrib.pop(name)
    if name in names.FONT_ATTRIBUTES:
        removed[_LOOKS] += 1
        # In any font of text, the micrograms of a clone of Symbol would read "mg".
        if "symbol" in value.lower():
            element.set(name, "Symbol")


def _is_safe(tag: str, name: str, value: str) -> bool:
    if (tag, name) in _SEEN_TO:
        return True
    if tag in (f"{W}lang", f"{W}lid"):
        return name.startswith(W) and bool(_LANGUAGE.fullmatch(value))
    if name in names.FONT_ATTRIBUTES:
        return bool(names.TEXT_FONT.fullmatch(value) or names.SYMBOL_FONT.fullmatch(value))
    if tag in _SIGNS:
        return name == f"{M}val" and len(value) <= 1
    return name in names.SETTINGS and bool(_SETTING.fullmatch(value))
