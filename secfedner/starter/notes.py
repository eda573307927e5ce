"""Write invented, labelled notes. They follow from the locale, the labels and the seed alone."""

from collections.abc import Callable, Mapping
from functools import cache
from random import Random

from secfedner.data.document import Document, Entity
from secfedner.starter.grammar import (
    Cased,
    Choice,
    Marked,
    Number,
    Rule,
    Template,
    parsed,
    rules_for,
)
from secfedner.starter.values import Values

_CASES: dict[str, Callable[[str], str]] = {
    "lower": str.lower,
    "upper": str.upper,
    "cap": lambda text: text[:1].upper() + text[1:],
    "title": lambda text: " ".join(word[:1].upper() + word[1:] for word in text.split(" ")),
}


def generate_notes(
    locale: str,
    labels: Mapping[str, str],
    count: int,
    seed: int,
    style: str = "note",
    notes_a_patient: int = 1,
) -> list[Document]:
    """`labels` maps kinds of entity to labels. A kind that it lacks is written as plain text.

    `style` is a rule of the language, such as `letter` or `shorthand`.
    """
    writer, notes = _Writer(locale, labels, seed), []
    for number in range(count):
        if number % notes_a_patient == 0:
            writer.values.next_patient()
        notes.append(writer.note(style))
    return notes


class _Writer:
    """Expands the grammar's templates into a text, and notes where its entities lie."""

    def __init__(self, locale: str, labels: Mapping[str, str], seed: int) -> None:
        self._rules, self._labels, self._random = rules_for(locale), labels, Random(seed)
        self.values = Values(locale, self._random)
        self._value = cache(self.values.named)
        self._text, self._spans = "", list[tuple[int, int, str]]()

    def note(self, style: str) -> Document:
        self._text, self._spans = "", []
        self._write_rule(style)
        entities = (Entity(a, b, label, self._text[a:b]) for a, b, label in self._spans)
        return Document(text=self._text, entities=tuple(entities))

    def _write(self, template: Template) -> None:
        for part in template:
            match part:
                case str():
                    self._add(part)
                case Rule(name, fewest, most, joint):
                    for turn in range(
                        fewest if fewest == most else self._random.randint(fewest, most)
                    ):
                        self._text += joint if turn else ""
                        self._write_rule(name)
                case Choice(templates):
                    self._write(self._random.choice(templates))
                case Number(low, high):
                    self._text += str(self._random.randint(low, high))
                case Cased(case, inner):
                    self._write_cased(case, inner)
                case Marked(kind, inner):
                    self._write_entity(kind, inner)

    def _write_rule(self, name: str) -> None:
        if name in self._rules:
            self._write(parsed(self._random.choice(self._rules[name])))
        elif name[0].isupper():
            self._write_cased("cap", [Rule(name[0].lower() + name[1:])])
        else:
            self._add(self._value(name)())

    def _write_cased(self, case: str, template: Template) -> None:
        start = len(self._text)
        self._write(template)
        new = _CASES[case](self._text[start:])
        # "ß" in capitals is two letters, which would move the entities.
        if start + len(new) == len(self._text):
            self._text = self._text[:start] + new

    def _write_entity(self, kind: str, template: Template) -> None:
        start, inner = len(self._text), len(self._spans)
        self._write(template)
        written = self._text[start:]
        if kind in self._labels and written.strip():
            # The town in a hospital's name is part of that name.
            del self._spans[inner:]
            first = len(self._text) - len(written.lstrip())
            self._spans.append((first, first + len(written.strip()), self._labels[kind]))

    def _add(self, text: str) -> None:
        """A line begins with a capital, unless it is inside `lower`."""
        is_first = not self._text or self._text.endswith("\n")
        self._text += _CASES["cap"](text) if is_first else text
