"""What was typed into a PDF's form or onto its page. A page's own text holds neither."""

import ctypes
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pypdfium2.raw as pdfium

from secfedner.redact.containers.printed.layout import Line
from secfedner.redact.containers.printed.text_layer import line_in

_DROPPED = "PDF annotations that were dropped, such as comments, ink, stamps and signatures"
_SILENT = pdfium.FPDF_ANNOT_LINK, pdfium.FPDF_ANNOT_POPUP
_UNSHOWN = pdfium.FPDF_ANNOT_FLAG_HIDDEN | pdfium.FPDF_ANNOT_FLAG_NOVIEW
_TICKED = pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON
_TYPED = (
    pdfium.FPDF_FORMFIELD_TEXTFIELD,
    pdfium.FPDF_FORMFIELD_COMBOBOX,
    pdfium.FPDF_FORMFIELD_LISTBOX,
)


def typed_lines(page: Any, notices: Counter[str]) -> Iterator[Line]:
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation, box = pdfium.FPDFPage_GetAnnot(page, index), pdfium.FS_RECTF()
        text = _text_of(annotation, page.formenv)
        pdfium.FPDFAnnot_GetRect(annotation, box)
        pdfium.FPDFPage_CloseAnnot(annotation)
        if text is None:
            notices[_DROPPED] += 1
        elif text.strip():
            shown = "\n".join(text.replace("\0", "").strip().splitlines())
            yield line_in((box.left, box.bottom, box.right, box.top), shown, page)


def _text_of(annotation: Any, form: Any) -> str | None:
    """None for one whose content is dropped."""
    kind = pdfium.FPDFAnnot_GetSubtype(annotation)
    if kind in _SILENT:
        return ""
    if pdfium.FPDFAnnot_GetFlags(annotation) & _UNSHOWN:
        return None
    if kind == pdfium.FPDF_ANNOT_FREETEXT:
        return _string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if kind != pdfium.FPDF_ANNOT_WIDGET or not form:
        return None
    field = pdfium.FPDFAnnot_GetFormFieldType(form, annotation)
    if field in _TICKED:
        return "☒" if pdfium.FPDFAnnot_IsChecked(form, annotation) else "☐"
    if field not in _TYPED:
        return None
    # A list's value may be a code, and only its label says what was chosen.
    labels = [
        _string(pdfium.FPDFAnnot_GetOptionLabel, form, annotation, option)
        for option in range(pdfium.FPDFAnnot_GetOptionCount(form, annotation))
        if pdfium.FPDFAnnot_IsOptionSelected(form, annotation, option)
    ]
    return ", ".join(labels) or _string(pdfium.FPDFAnnot_GetFormFieldValue, form, annotation)


def _string(function: Any, *arguments: Any) -> str:
    size = function(*arguments, None, 0)
    buffer = (pdfium.FPDF_WCHAR * (size // 2))()
    function(*arguments, buffer, size)
    return ctypes.string_at(buffer, max(size - 2, 0)).decode("utf-16-le", "replace")
