"""The hidden parts of markup that may stay, because they are known to name nobody."""

import re

_FONTS = (
    "andale aptos arial black book antiqua calibri cambria candara century gothic comic consolas "
    "courier cyr dejavu dingbats display garamond geneva helvetica liberation light lucida console "
    "math menlo microsoft mincho mono monospace ms narrow neue new noto open opensymbol roboto "
    "roman sans serif segoe shell dlg simsun symbol system tahoma times trebuchet ui unicode "
    "verdana webdings wingdings mt symbolmt ce greek tur baltic hebrew arabic vietnamese"
)
_STYLES = (
    "normal default paragraph font heading title subtitle header footer table list no body text "
    "caption index grid char hyperlink strong emphasis bullet number contents plain web"
)
_FIELDS = "page numpages mergeformat formcheckbox formtext formdropdown"
_CSS = (
    "align auto background baseline block bold bolder border both bottom box break center clear "
    "collapse color dashed decoration direction dotted double family flex float gap height hidden "
    "important indent inherit initial inline italic justify large left letter line ltr margin max "
    "medium middle min none nowrap padding pre right rtl size small solid space spacing style sub "
    "super through top transparent underline vertical visibility weight width windowtext word wrap "
    "rgb rgba px pt em rem cm mm in blue gray green grey orange purple red white yellow"
)
_FORMAT_WORDS = frozenset(f"{_FONTS} {_STYLES} {_FIELDS} {_CSS}".split())
_WORD = re.compile(r"[^\W\d_]{2,}|[^\x00-\x7f]")
_COLOUR = re.compile(r"#(?:[0-9a-fA-F]{6}|[0-9a-fA-F]{3})\b")
# Three digits are a size. More, or a row of numbers, may be an id or a date.
_TELLING_NUMBER = re.compile(r"(?<![.\d])\d{4}|\d[-/.]\d+[-/.]\d|\.\d{5}|(?:\d\d+ ){2}\d\d")

_MEASURE = re.compile(r"\d{1,4}(%|px)?")
_CHOICE = re.compile(r"left|right|center|justify|top|middle|bottom|ltr|rtl|[a-z]{2}(-[A-Z]{2})?")
_LAYOUT = {
    **dict.fromkeys(("colspan", "rowspan", "width", "height", "border", "start"), _MEASURE),
    **dict.fromkeys(("cellpadding", "cellspacing", "size"), _MEASURE),
    **dict.fromkeys(("align", "valign", "dir", "lang"), _CHOICE),
    **dict.fromkeys(("checked", "selected"), re.compile("|checked|selected|true")),
    "type": re.compile("checkbox|radio|text|hidden|[1aAiI]"),
}
# A file is written anew, but markup inside a text stays as it is wherever it can.
_IN_TEXT = {
    "class": re.compile(r"Mso[A-Z][A-Za-z]{1,24}|WordSection\d"),
    "stylecode": re.compile("Bold|Italics|Underline|Emphasis"),
    "charset": re.compile(r"(?i)utf-8|iso-8859-\d\d?|windows-125\d"),
    "xmlns": re.compile(
        r"urn:hl7-org:(v3|sdtc)|urn:schemas-microsoft-com:(vml|office:(office|word|smarttags))"
        r"|http://(hl7\.org/fhir|www\.w3\.org/(1999/xhtml|2001/XMLSchema-instance|TR/REC-html40))"
    ),
}


def is_format(text: str) -> bool:
    """Whether a font's name, a style's name or a declaration of CSS has only the usual words."""
    text = _COLOUR.sub("", text)
    words = _WORD.findall(text.lower())
    return _FORMAT_WORDS.issuperset(words) and not _TELLING_NUMBER.search(text)


def font_instead(name: str) -> str:
    """For a font whose name is removed. In any font of text, Symbol's "µg" would read "mg"."""
    return "Symbol" if "symbol" in name.lower() else ""


def plain_declaration(css: str) -> str:
    """What may stay of one declaration of CSS."""
    if is_format(css):
        return css
    font = font_instead(css)
    return f"font-family:{font}" if font else ""


def is_layout(attribute: str, value: str) -> bool:
    if attribute in ("face", "color", "bgcolor"):
        return is_format(value)
    return attribute in _LAYOUT and bool(_LAYOUT[attribute].fullmatch(value))


def may_stay_in_text(attribute: str, value: str) -> bool:
    """The attribute's name is in lower case."""
    pattern = _IN_TEXT.get("xmlns" if attribute.startswith("xmlns:") else attribute)
    return bool(pattern.fullmatch(value)) if pattern else is_layout(attribute, value)
