"""How many names redaction leaves when a table's notes are stored as HTML, as RTF or with escapes.

The release is decoded by other libraries than the ones under test. With --load, this gives the CPU
time of long texts instead, at one and at ten times the size.
"""

import argparse
import html
import json
import re
import textwrap
import time
from collections import Counter
from collections.abc import Callable
from fnmatch import fnmatchcase
from html.entities import codepoint2name
from pathlib import Path

import lxml.html
from common import report
from striprtf.striprtf import rtf_to_text

from secfedner import Document, Redactor, Tagger, read
from secfedner.redact.containers.markup import Page
from secfedner.redact.containers.walk import Remarks
from secfedner.redact.decoding import decoded

WORD = re.compile(r"[^\W\d_]{3,}")
RTF_HEAD = (
    r"{\rtf1\ansi\ansicpg1252\deff0{\fonttbl{\f0\fnil\fcharset0 Calibri;}}"
    r"{\*\generator Riched20 10.0.19041}\viewkind4\uc1\pard\f0\fs22 "
)


def with_entities(text: str) -> str:
    def entity(match: re.Match[str]) -> str:
        code = ord(match[0])
        return f"&{codepoint2name.get(code, f'#{code}')};"

    return re.sub(r"[^\x00-\x7f]", entity, html.escape(text, quote=False))


def html_paragraphs(text: str) -> str:
    return "".join(f"<p>{with_entities(line)}</p>" for line in text.splitlines())


def html_line_breaks(text: str) -> str:
    lines = (with_entities(line).replace(": ", ":&nbsp;") for line in text.splitlines())
    return "<div>" + "<br />\r\n".join(lines) + "</div>"


def html_from_word(text: str) -> str:
    """Labels in bold, a span for each word, and the source wrapped."""
    paragraphs = []
    for line in text.splitlines():
        words = re.sub(r"\S*[A-Z]\S*", r"<span class=SpellE>\g<0></span>", with_entities(line))
        words = re.sub(r"^[^:]{1,90}:", r"<b>\g<0></b>", words)
        paragraph = (
            f"<p class=MsoNormal><span style='font-size:11.0pt'>{words}<o:p></o:p></span></p>"
        )
        paragraphs.append(
            textwrap.fill(paragraph, 76, break_long_words=False, break_on_hyphens=False)
        )
    return "<html><body>" + "\n\n".join(paragraphs) + "</body></html>"


def html_form(text: str) -> str:
    """A label and its value are two cells."""
    rows = (
        re.sub(r"^([^:]{1,40}:)", r"\1</td>\n    <td>", with_entities(line))
        for line in text.splitlines()
    )
    return (
        "<table>\n" + "".join(f"  <tr>\n    <td>{row}</td>\n  </tr>\n" for row in rows) + "</table>"
    )


def rtf_characters(text: str, spell: Callable[[str], str]) -> str:
    text = re.sub(r"[\\{}]", r"\\\g<0>", text)
    return re.sub(r"[^\x00-\x7f]", lambda match: spell(match[0]), text)


def as_unicode(character: str) -> str:
    return f"\\u{ord(character)}?"


def as_byte(character: str) -> str:
    byte = character.encode("cp1252", "ignore")
    return f"\\'{byte.hex()}" if byte else as_unicode(character)


def rtf_from_rich_edit(text: str) -> str:
    return RTF_HEAD + "\\par\r\n".join(rtf_characters(text, as_byte).splitlines()) + "\\par\r\n}"


def rtf_in_runs(text: str) -> str:
    """As Word writes it after much editing: a group for every few letters, whatever the words."""
    parts = [RTF_HEAD, r"{\info{\author Someone}}"]
    for line in text.splitlines():
        for run in re.findall(r".{1,17}", line):
            parts.append(
                r"{\rtlch\f0 \ltrch\insrsid51 " + rtf_characters(run, as_unicode) + "}\r\n"
            )
        parts.append(r"\par ")
    return "".join(parts) + "}"


def from_html(page: str) -> str:
    apart = re.sub(r"<(?:p|br|td)\b", r" \g<0>", page)
    return lxml.html.document_fromstring(apart).text_content()


STYLES: dict[str, tuple[Callable[[str], str], Callable[[str], str]]] = {
    "plain": (str, str),
    "html_paragraphs": (html_paragraphs, from_html),
    "html_line_breaks": (html_line_breaks, from_html),
    "html_from_word": (html_from_word, from_html),
    "html_form": (html_form, from_html),
    "html_one_element": (lambda text: f"<div>{with_entities(text)}</div>", from_html),
    "html_escaped_twice": (
        lambda text: html.escape(html_line_breaks(text)),
        lambda text: from_html(html.unescape(text)),
    ),
    "rtf_from_rich_edit": (rtf_from_rich_edit, rtf_to_text),
    "rtf_in_runs": (rtf_in_runs, rtf_to_text),
    "json_escapes": (lambda text: json.dumps(text)[1:-1], lambda text: json.loads(f'"{text}"')),
}


def leaks(note: Document, release: str, names: str) -> list[bool]:
    """A name leaks if one of its words is there more often than outside the note's entities."""
    left = Counter(WORD.findall(release))
    left.subtract(WORD.findall(note.text))
    left.update(word for entity in note.entities for word in WORD.findall(entity.text))
    people = (entity.text for entity in note.entities if fnmatchcase(entity.label, names))
    return [any(left[word] > 0 for word in WORD.findall(name)) for name in people]


def leak_figures(redactor: Redactor, notes: list[Document], styles: list[str], names: str) -> dict:
    figures = {}
    for style in styles:
        encode, decode = STYLES[style]
        began = time.process_time()
        releases = list(redactor.pipe([encode(note.text) for note in notes]))
        seconds = time.process_time() - began
        shown = list(map(decode, releases))
        found = [leak for pair in zip(notes, shown, strict=True) for leak in leaks(*pair, names)]
        figures[style] = {
            "names": len(found),
            "names_leaking": sum(found),
            "words_left": sum(len(WORD.findall(re.sub(r"\[\w+\]", " ", text))) for text in shown),
            "cpu_seconds": round(seconds, 1),
        }
    return figures


def replace_in_page(text: str) -> None:
    page = Page(f"<pre>{text}</pre>", "page", Remarks())
    page.redacted([[(*name.span(), "[PER]") for name in re.finditer("Peña", page.texts[0])]])


def replace_in_cell(stored: str) -> None:
    view = decoded(stored)
    for name in re.finditer("Peña", view.text):
        view.written(*view.original(*name.span()), "[PER]")


def load_figures(lines: int) -> dict:
    """Without the model, whose time would hide the rest."""
    figures = {}
    for size in (lines, 10 * lines):
        text = "Seen by: Dr Peña, who found the wound dry.\n" * size
        for name, work, given in (
            ("one_text_node", replace_in_page, text),
            ("html_cell", replace_in_cell, html_from_word(text)),
            ("rtf_cell", replace_in_cell, rtf_in_runs(text)),
        ):
            began = time.process_time()
            work(given)
            seconds = round(time.process_time() - began, 2)
            figures[f"{name}_{size}_lines"] = {"characters": len(given), "cpu_seconds": seconds}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, nargs="?")
    parser.add_argument("notes", type=Path, nargs="?", help="annotated notes, new to the model")
    parser.add_argument("--names", default="NOMBRE_*", help="the labels of people's names")
    parser.add_argument("--styles", nargs="+", choices=STYLES, default=list(STYLES))
    parser.add_argument("--load", type=int, metavar="LINES", help="the smaller size")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if arguments.load:
        figures = load_figures(arguments.load)
    elif arguments.notes:
        redactor, notes = Redactor(Tagger.load(arguments.model)), list(read(arguments.notes))
        figures = leak_figures(redactor, notes, arguments.styles, arguments.names)
    else:
        parser.error("Give a model and notes, or --load.")
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
