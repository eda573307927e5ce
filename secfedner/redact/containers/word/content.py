"""Turn what Word shows from outside its ordinary text into ordinary text, which is then searched.

That is: text boxes, the ticks and choices of forms, and fields that show a part of their code.
"""

import re
import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from lxml import etree

from secfedner.redact.containers.word.names import SYMBOL_FONT, TEXTS, VAL, W, tags

PAGE_FIELD = re.compile(r"(?i)\s*((?:NUM|SECTION)PAGES|PAGE)\s*(?:\\\*\s*[a-z]+\s*)*")
_DELETED = "Tracked deletions that were removed"
_CODES = "Field codes that were removed, whose results stay"
_MOVED = "Text boxes and shapes whose text became paragraphs"
_COMPATIBILITY = "{http://schemas.openxmlformats.org/markup-compatibility/2006}"
_DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_WORD_2010 = "{http://schemas.microsoft.com/office/word/2010/wordml}"
_EMOJI = "{http://schemas.microsoft.com/office/word/2015/wordml/symex}"
_WORD_ART = "{urn:schemas-microsoft-com:vml}textpath"
_SYMBOL_FIELD = re.compile(r"(?i)\s*SYMBOL\s+(?:0x([0-9a-f]{1,4})|([0-9]{1,5}))\b")
_FONT_SWITCH = re.compile(r'(?i)\\f\s*(?:"([^"]*)"|(\S+))')
_SHOWN_CODE = re.compile(r"(?is)\s*(?:(?:MACRO|GOTO)BUTTON\s+\S+|EQ)\s+(.*)")
_OFF = "0", "false", "off"
_TICKS = {True: "\N{BALLOT BOX WITH X}", False: "\N{BALLOT BOX}"}
_PRIVATE_USE = range(0xE000, 0xF900)


def bring_into_text(root: Any, removed: Counter[str]) -> None:
    """`removed` counts, by its warning, what does not stay as it was."""
    _choose_alternatives(root)
    _remove_deletions(root, removed)
    _lift_text_boxes(root, removed)
    _show_empty_controls(root)
    _flatten_simple_fields(root, removed)
    _flatten_fields(root, removed)
    _spell_symbols(root)


def _text(text: str) -> Any:
    element = etree.Element(f"{W}t")
    element.text = text
    return element


def _wrapped(element: Any, *names: str) -> Any:
    for name in names:
        outer = etree.Element(W + name)
        outer.append(element)
        element = outer
    return element


def _length(element: Any) -> int:
    return sum(len(each.text or "") for each in element.iter(*TEXTS, f"{_DRAWING}t"))


def _choose_alternatives(root: Any) -> None:
    """Word stores one thing in a new and an old form. The old one may be only a picture of it."""
    for choices in reversed(list(root.iter(f"{_COMPATIBILITY}AlternateContent"))):
        chosen = max(reversed(choices), key=_length, default=())
        for child in list(chosen):
            choices.addprevious(child)
        choices.getparent().remove(choices)


def _remove_deletions(root: Any, removed: Counter[str]) -> None:
    deletions = tags(W, "del moveFrom")
    removed[_DELETED] += sum(1 for _ in root.iter(*deletions))
    etree.strip_elements(root, *deletions)


def _lift_text_boxes(root: Any, removed: Counter[str]) -> None:
    """From the last to the first, so that boxes keep their order and an inner one is not lost."""
    for box in reversed(list(root.iter(f"{W}txbxContent", f"{_DRAWING}p", _WORD_ART))):
        anchor = next(box.iterancestors(f"{W}p"), None)
        if box.tag == f"{W}txbxContent":
            blocks = list(box)
        else:
            text = box.get("string") or _drawn_text(box)
            blocks = [_wrapped(_text(text), "r", "p")] if text.strip() else []
        if anchor is None or not blocks:
            continue
        removed[_MOVED] += 1
        if blocks[-1].tag != f"{W}p":
            blocks.append(etree.Element(f"{W}p"))  # a cell must end with a paragraph
        for block in reversed(blocks):
            anchor.addnext(block)


def _drawn_text(paragraph: Any) -> str:
    pieces = paragraph.iter(f"{_DRAWING}t", f"{_DRAWING}br")
    return "".join(piece.text or " " for piece in pieces)


def _show_empty_controls(root: Any) -> None:
    """Word writes a control's value into its content. Other programs may set only its state."""
    for control in root.iter(f"{W}sdt"):
        content = control.find(f"{W}sdtContent")
        if content is None or _length(content) or content.find(f".//{W}sym") is not None:
            continue
        shown = _state_of(control)
        paragraph = content.find(f".//{W}p")
        if shown:
            (content if paragraph is None else paragraph).append(_wrapped(_text(shown), "r"))


def _state_of(control: Any) -> str:
    box = control.find(f"{W}sdtPr/{_WORD_2010}checkbox")
    if box is not None:
        state = box.find(f"{_WORD_2010}checked")
        return _TICKS[state is not None and state.get(f"{_WORD_2010}val") not in _OFF]
    for item in control.iterfind(f"{W}sdtPr/*/{W}listItem"):
        if item.get(f"{W}value", "") == item.getparent().get(f"{W}lastValue"):
            return str(item.get(f"{W}displayText") or item.get(f"{W}value", ""))
    return ""


@dataclass
class _Field:
    """A field that has begun. Its marks and its code lie in runs of their own."""

    marks: list[Any]
    code: list[Any] = field(default_factory=list)
    is_past_code: bool = False
    has_result: bool = False


def _flatten_fields(root: Any, removed: Counter[str]) -> None:
    begun: list[_Field] = []
    for element in list(root.iter(*tags(W, "fldChar instrText t sym"))):
        kind = element.get(f"{W}fldCharType")
        if kind == "begin":
            begun.append(_Field([element]))
        elif begun and kind:
            begun[-1].marks.append(element)
            begun[-1].is_past_code = True
            if kind == "end":
                _flatten(begun.pop(), removed)
        elif begun and not begun[-1].is_past_code and element.tag == f"{W}instrText":
            begun[-1].code.append(element)
        elif element.tag in (f"{W}fldChar", f"{W}instrText"):
            element.getparent().remove(element)
        elif begun and begun[-1].is_past_code and (element.text or "x").strip():
            begun[-1].has_result = True
    for unended in begun:
        _flatten(unended, removed)


def _flatten(ended: _Field, removed: Counter[str]) -> None:
    code = "".join(element.text or "" for element in ended.code)
    page = PAGE_FIELD.fullmatch(code)
    if page:
        for element in ended.code:
            element.text = None
        ended.code[0].text = page[1].upper()
        return
    removed[_CODES] += 1
    shown = None if ended.has_result else _shown_by(code, ended.marks[0])
    if shown is not None:
        ended.marks[0].addprevious(shown)
    for element in (*ended.marks, *ended.code):
        element.getparent().remove(element)


def _flatten_simple_fields(root: Any, removed: Counter[str]) -> None:
    for simple in list(root.iter(f"{W}fldSimple")):
        code = simple.get(f"{W}instr", "")
        page = PAGE_FIELD.fullmatch(code)
        if page:
            simple.set(f"{W}instr", page[1].upper())
            continue
        removed[_CODES] += 1
        has_result = _length(simple) or simple.find(f".//{W}sym") is not None
        shown = None if has_result else _shown_by(code, simple)
        if shown is not None:
            simple.append(_wrapped(shown, "r"))
        for child in list(simple):
            simple.addprevious(child)
        simple.getparent().remove(simple)


def _shown_by(code: str, start: Any) -> Any:
    """The element that shows what Word draws for a field with no stored result, or None."""
    box, choices = (start.find(f"{W}ffData/{W}{name}") for name in ("checkBox", "ddList"))
    if box is not None:
        return _text(_TICKS[_setting(box, "checked", "1") not in _OFF])
    if choices is not None:
        entries = {
            str(number): entry.get(VAL, "")
            for number, entry in enumerate(choices.iterfind(f"{W}listEntry"))
        }
        return _text(entries.get(_setting(choices, "result", "0"), ""))
    symbol = _SYMBOL_FIELD.match(code)
    if symbol:
        number = int(symbol[1], 16) if symbol[1] else int(symbol[2])
        switch = _FONT_SWITCH.search(code)
        font = (switch[1] or switch[2] or "") if switch else _font_of(start.getparent())
        return etree.Element(f"{W}sym", {f"{W}font": font, f"{W}char": f"{number:04X}"})
    shown = _SHOWN_CODE.match(code)
    return _text(shown[1].rstrip()) if shown else None


def _setting(form: Any, name: str, if_bare: str) -> str:
    """What the user set, or else the form's default."""
    for tag in (W + name, f"{W}default"):
        element = form.find(tag)
        if element is not None:
            return str(element.get(VAL, if_bare))
    return "0"


def _font_of(run: Any) -> str:
    fonts = run.find(f"{W}rPr/{W}rFonts")
    return "" if fonts is None else str(fonts.get(f"{W}ascii", ""))


def _spell_symbols(root: Any) -> None:
    """A symbol that is an ordinary character may be a letter of a name."""
    for symbol in list(root.iter(f"{W}sym", f"{_EMOJI}symEx")):
        digits = symbol.get(f"{W}char") or symbol.get(f"{_EMOJI}char", "")
        number = int(digits, 16) if re.fullmatch("[0-9A-Fa-f]{1,8}", digits) else 0
        is_drawn = number in _PRIVATE_USE or SYMBOL_FONT.fullmatch(symbol.get(f"{W}font", ""))
        if not is_drawn and number <= sys.maxunicode and chr(number).isprintable():
            symbol.getparent().replace(symbol, _text(chr(number)))
