"""UIMA's XMI and CAS JSON, as INCEpTION, WebAnno and cTAKES export them, through dkpro-cassis."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cassis
from lxml import etree

from secfedner.data.alignment import Annotation, misfit
from secfedner.data.builder import DocumentBuilder, Provenance, through_a_library
from secfedner.data.choices import UNLABELLED, Layer, short_name
from secfedner.data.document import Tokenised
from secfedner.data.offsets import require_whole_words
from secfedner.errors import InputError

_ID, _CAS = "{http://www.omg.org/XMI}id", "{http:///uima/cas.ecore}"
_PLACE = ("sofa", "begin", "end")
# XMI does not say which values are text. These are references, numbers and switches.
_NO_LABEL = re.compile(r"[-+0-9.eE ]*[0-9][-+0-9.eE ]*|true|false|")


class _Span(NamedTuple):
    """An annotation, with those of its features that could be a label."""

    begin: int
    end: int
    kind: str
    features: dict[str, str]


def read_xmi(root: Any, path: Path, builder: DocumentBuilder) -> Iterator[Tokenised]:
    with through_a_library(path, "UIMA XMI"):
        types = _reduce_to_spans(root)
        views = _views(cassis.load_cas_from_xmi(io.BytesIO(etree.tostring(root)), types))
    return _read(views, path, builder)


def read_cas_json(cas: dict[str, Any], path: Path, builder: DocumentBuilder) -> Iterator[Tokenised]:
    with through_a_library(path, "UIMA CAS JSON with its type system"):
        views = _views(cassis.load_cas_from_json(json.dumps(cas)))
    return _read(views, path, builder)


def _reduce_to_spans(root: Any) -> Any:
    """Returns their type system. cassis needs one, and an XMI file often comes without."""
    features: dict[str, set[str]] = {}
    for element in list(root):
        if element.tag in (f"{_CAS}Sofa", f"{_CAS}View"):
            continue
        if not {"sofa", "end"} <= set(element.attrib) or "///uima/" in element.tag:
            root.remove(element)
            continue
        element[:] = []
        element.set("begin", element.get("begin", "0"))
        package, name = element.tag.removeprefix("{http:///").split(".ecore}")
        own = features.setdefault(f"{package.replace('/', '.')}.{name}", set())
        own.update(set(element.attrib) - {_ID, *_PLACE})
    kept = {element.get(_ID) for element in root}
    for view in root.iter(f"{_CAS}View"):
        view.set("members", " ".join(m for m in view.get("members", "").split() if m in kept))
    types = cassis.TypeSystem()
    for name, own in features.items():
        kind = types.create_type(name, "uima.tcas.Annotation")
        for feature in sorted(own):
            types.create_feature(kind, feature, "uima.cas.String")
    return types


def _views(cas: Any) -> list[tuple[str, list[_Span]]]:
    """The text and the spans of each view. cassis has turned UTF-16 units into code points."""
    views = [cas.get_view(sofa.sofaID) for sofa in cas.sofas if sofa.sofaString]
    return [(str(view.sofa_string), _spans(view)) for view in views]


def _spans(view: Any) -> list[_Span]:
    """Sorted, since the order in which cassis gives the types changes from run to run."""
    every = view.select("uima.tcas.Annotation")
    spans = (
        _Span(int(each.begin), int(each.end), each.type.name, _features(each)) for each in every
    )
    return sorted(spans, key=lambda s: (s.begin, s.end, s.kind, sorted(s.features.items())))


def _features(span: Any) -> dict[str, str]:
    values = {f.name: span[f.name] for f in span.type.all_features if f.name not in _PLACE}
    return {
        name.removesuffix("_"): value
        for name, value in values.items()
        if isinstance(value, str) and not _NO_LABEL.fullmatch(value)
    }


def _read(
    views: list[tuple[str, list[_Span]]], path: Path, builder: DocumentBuilder
) -> Iterator[Tokenised]:
    read = [(text, _chosen(spans, path, builder)) for text, spans in views]
    # Other views may hold the text's address, or another form of it.
    for text, marks in [(text, marks) for text, marks in read if marks] or read[:1]:
        if misfit(text, marks):
            raise InputError(f"{path}: an entity's offsets do not fit the text. Export it again.")
        require_whole_words(text, marks, builder.options.offsets)
        yield from builder.from_code_points(
            text, marks, Provenance(str(path), builder.subjects.of_file())
        )


def _chosen(spans: list[_Span], path: Path, builder: DocumentBuilder) -> list[Annotation]:
    used = dict.fromkeys(Layer(span.kind, name) for span in spans for name in span.features)
    labelled = {kind for kind, _ in used}
    used |= {Layer(span.kind): None for span in spans if span.kind not in labelled}
    chosen, marks = sorted(builder.layers.among(used, path)), []
    for begin, end, kind, features in spans:
        names = [name for own, name in chosen if own == kind]
        builder.count(UNLABELLED, path, not names and builder.layers.wants_a_feature_of(kind))
        for name in names:
            label = features.get(name) if name else short_name(kind)
            if label:
                marks.append(Annotation([(begin, end)], label, None, str(path)))
            else:
                builder.count(UNLABELLED, path)
    return marks
