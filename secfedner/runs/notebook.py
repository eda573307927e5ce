"""How a result or a comparison displays in a notebook."""

from collections.abc import Sequence

import jinja2

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("secfedner.runs"), autoescape=True)


def scores_html(
    *,
    scored_on: str | None,
    synthetic: bool,
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    notes: Sequence[str],
) -> str:
    """A table of scores, with notes below it. All text is escaped."""
    title = f"Scores on the {scored_on} set" if scored_on else "There was no held-out data to score"
    if synthetic:
        title += " (synthetic data: this says nothing about real text)"
    template = _TEMPLATES.get_template("table.html")
    html = template.render(title=title, headings=headings, rows=rows, notes=notes)
    # A folder's name may hold bytes that are no text, which a notebook could not store.
    return html.encode("utf-8", "backslashreplace").decode()
