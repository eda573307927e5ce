"""HTML and XML inside a text: whole documents, fragments, or no more than an entity.

No parser serves here. A parser gives no offsets into the source, and takes "<ada@example.org>" or
"<a level of 5>" for a tag. Here, whatever is not plainly markup is text, and so is searched.
"""

import html
import re
from collections.abc import Iterator
from html.entities import html5

import lxml.html.defs

from secfedner.data.view import Edit
from secfedner.redact.decoding import clinical, elements
from secfedner.redact.decoding.harmless import may_stay_in_text, plain_declaration
from secfedner.redact.decoding.layer import Layer

_NAME = r"[A-Za-z][\w:.-]{0,63}+"
_QUOTES = "\"'"
_SWITCHES = "checked|selected|disabled|readonly|nowrap|noshade|hidden|required|multiple|open|async"
# No part of a tag holds "<", so no stretch of the text is tried twice.
_ATTRIBUTE = re.compile(
    rf"""\s*+(?:({_NAME})\s*+=\s*+("[^"<]*+"|'[^'<]*+'|[^\s"'<>]++)|({_SWITCHES})\b)"""
)
_TAG = rf"<(?P<slash>/?)(?P<name>{_NAME})(?P<attributes>(?>(?:{_ATTRIBUTE.pattern})*))\s*+/?>"
_TAGS = re.compile(_TAG)
_ENTITY = re.compile(
    r"&(?:#\d{1,8}+;?|#[xX][0-9a-fA-F]{1,6}+;?|[A-Za-z][A-Za-z\d]{1,31}+;"
    r"|nbsp|[A-Za-z](?:acute|grave|tilde|uml|circ|cedil))"
)
_MARKUP = re.compile(
    rf"{_TAG}|(?P<comment><!--)|(?P<cdata><!\[CDATA\[|\]\]>)"
    # In a note, "<?cause, ferritin >100" is a query and a result.
    r"|(?P<declaration><(?:\?xml|!(?i:doctype)|!\[(?:if|endif))[^<>]*+>|<\?[a-z][^<>]*\?>)"
)
_OPENS = re.compile("<")
_USUAL_DECLARATION = re.compile(
    r"""(?i)<\?xml(\s+(version|encoding|standalone)=["'](1\.[01]|utf-\d+|iso-8859-\d+|yes|no)["'])+"""
    r"\s*\?>|<!doctype html>|<!\[(endif|if !\w{1,24})\]>"
)
_END_TAG = re.compile(rf"</({_NAME})\s*+>")
_ENDS = {
    "<!--": re.compile("-->"),
    **{name: re.compile(rf"(?i)</{name}\s*>") for name in elements.CODE},
}
_LONG_MARKUP = re.compile(rf"(?i)<!--|<({'|'.join(elements.CODE)})(?=[\s>])|<[a-z][\w:.-]*+\s")
_REST_OF_TAG = re.compile(rf"(?:{_ATTRIBUTE.pattern})*+(?:[^<>]*+>|\s*+[\w:.-]++=[\"'][^<]*+\Z)?")
_DECLARATION_OF_CSS = re.compile(r"(?:&#?\w+;|[^;])++;?")
# In a chat's log, these are people.
_ALSO_NAMES = ("mark", "ruby")
_HTML_ATTRIBUTES = lxml.html.defs.safe_attrs | {"style", "face", "content", "http-equiv"}


def decoded_tags(text: str) -> "TagLayer | None":
    # Most notes with these characters have only such as "p<0.05" and "U&E".
    has_markup = any(_MARKUP.match(text, at.start()) for at in _OPENS.finditer(text))
    if not (has_markup or _ENTITY.search(text)):
        return None
    layer = TagLayer(text)
    return layer if layer.text != text else None


class TagLayer(Layer):
    """Entities are decoded, and each tag is a mark that `elements.collapsed` makes white space."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self._has_cdata = "<![CDATA[" in source
        self._closed = {name.lower() for name in _END_TAG.findall(source)}
        self._has_elements = any(map(self._is_tag, _TAGS.finditer(source)))
        self._unended: dict[str, int] = {}  # from where on each kind of markup has no end
        self._blocks = self._preformatted = 0
        self._shows_attributes = False
        self.has_tags = any(self._markup())
        done = 0
        for match, end in self._markup():
            self._add_text(done, match.start())
            self._add_markup(match, end)
            done = end
        self._add_text(done, len(source))
        self.finish()

    def escaped(self, new: str, at: int) -> str:
        return html.escape(new, quote=self._shows_attributes)

    def _markup(self) -> Iterator[tuple[re.Match[str], int]]:
        """How each piece of markup begins, and where it ends."""
        match = _MARKUP.search(self.source)
        while match:
            end = self._end_of(match)
            if end:
                yield match, end
            match = _MARKUP.search(self.source, end or match.start() + 1)

    def _end_of(self, match: re.Match[str]) -> int | None:
        """Where the markup that begins here ends. None if it is text after all."""
        if match["comment"]:
            # In a plain note, a reader is shown it.
            return self._after("<!--", match.end()) if self._has_elements else None
        if match["cdata"] == "]]>":
            return match.end() if self._has_cdata else None
        if not match["name"]:
            return match.end()
        if not self._is_tag(match):
            return None
        name = match["name"].lower()
        if name in elements.CODE and not match["slash"] and not match[0].endswith("/>"):
            return self._after(name, match.end()) or match.end()
        return match.end()

    def _is_tag(self, match: re.Match[str]) -> bool:
        written, name = match["name"], match["name"].lower()
        if name in self._closed:
            return True
        if "=" in match["attributes"]:
            is_element = name in elements.HTML_ELEMENTS or match[0].endswith("/>")
            return is_element and any(map(_is_attribute, _ATTRIBUTE.finditer(match["attributes"])))
        if match[0].endswith("/>") and name[0] == written[0]:
            return True
        if name in elements.HTML_ELEMENTS:
            return name not in _ALSO_NAMES and (written in (name, name.upper()) or name == "br")
        return False

    def _after(self, opening: str, start: int) -> int | None:
        if start >= self._unended.get(opening, len(self.source)):
            return None
        end = _ENDS[opening].search(self.source, start)
        if not end:
            self._unended[opening] = start
        return end.end() if end else None

    def _add_text(self, start: int, end: int) -> None:
        for entity in _ENTITY.finditer(self.source, start, end):
            if entity[0][1] == "#" or entity[0][1:] in html5:
                self._copy_text(start, entity.start())
                self.decode(*entity.span(), html.unescape(entity[0]))
                start = entity.end()
        self._copy_text(start, end)

    def _copy_text(self, start: int, end: int) -> None:
        # Outside all blocks, this may be a plain note with a tag or two in it.
        if self.has_tags and (self._preformatted or not self._blocks):
            self.copy(start, end, elements.preformatted(self.source[start:end]))
        else:
            self.copy(start, end)

    def _add_markup(self, match: re.Match[str], end: int) -> None:
        if match["name"]:
            self._add_tag(match, end)
        elif not match["cdata"] and not _USUAL_DECLARATION.fullmatch(match[0]):
            self.removals.append((match.start(), end, ""))

    def _add_tag(self, match: re.Match[str], end: int) -> None:
        name, is_end = match["name"].lower(), bool(match["slash"])
        if end > match.end():
            self.removals.append((match.start(), end, ""))
            return
        mark = elements.mark_of(name, is_end=is_end)
        self.separate(match.start(), match.end("name"), mark)
        if match["attributes"]:
            self._add_attributes(name, match)
        if elements.is_block(name) and not match[0].endswith("/>"):
            step = -1 if is_end else 1
            self._blocks = max(self._blocks + step, 0)
            if name in elements.PREFORMATTED:
                self._preformatted = max(self._preformatted + step, 0)

    def _add_attributes(self, element: str, tag: re.Match[str]) -> None:
        found = _ATTRIBUTE.finditer(self.source, *tag.span("attributes"))
        attributes = [each for each in found if each[1]]  # and no switch such as `checked`
        values = {each[1].lower(): each[2].strip(_QUOTES) for each in attributes}
        shown = _shown_attributes(element, values)
        for attribute in attributes:
            name, (start, end) = attribute[1].lower(), attribute.span(2)
            if name in shown and self.source[start] in _QUOTES:
                self._shows_attributes = True
                # A number is known for a measurement by the unit that follows it.
                gap = " " if name == "unit" else elements.CELL
                self.separate(start, start + 1, gap)
                self._add_text(start + 1, end - 1)
            else:
                self.removals += _removals(attribute)
        if not values.keys().isdisjoint(shown):
            self.separate(tag.end() - 1, tag.end(), elements.CELL)


def _is_attribute(found: re.Match[str]) -> bool:
    """In "<time onset=14:00>", nothing says that a program wrote it."""
    return bool(found[1]) and (found[2][0] in _QUOTES or found[1].lower() in _HTML_ATTRIBUTES)


def _shown_attributes(element: str, values: dict[str, str]) -> tuple[str, ...]:
    if element == "input":
        return () if values.get("type", "").lower() == "hidden" else ("value",)
    return clinical.findings_among(element, values)


def _removals(attribute: re.Match[str]) -> Iterator[Edit]:
    name, value = attribute[1].lower(), attribute[2].strip(_QUOTES)
    if name == "style" and value != attribute[2]:
        # The rest stays, since a line through a dose is part of the note.
        start, end = attribute.start(2) + 1, attribute.end(2) - 1
        for each in _DECLARATION_OF_CSS.finditer(attribute.string, start, end):
            css = html.unescape(each[0])
            rest = plain_declaration(css)
            if rest != css:
                yield *each.span(), f"{rest};" if rest else ""
    elif not (may_stay_in_text(name, value) or clinical.is_vocabulary(name, value)):
        yield *attribute.span(), ""


def end_of_tag_around(text: str, at: int) -> int:
    """The end of the tag, comment or script that holds this offset, or else the offset itself."""
    position = 0
    while position < at and (match := _LONG_MARKUP.search(text, position, at + 1)):
        end = _ENDS.get((match[1] or match[0]).lower(), _REST_OF_TAG).search(text, match.end())
        position = end.end() if end else len(text)
    return max(position, at)
