"""The report and the card as pages. Each is one file with no script, which loads nothing."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
from markdown_it import MarkdownIt

from secfedner._environment import VERSION
from secfedner._files import write_bytes
from secfedner.models.scoring import RESAMPLES
from secfedner.plan.fields import ONLY_BILSTM
from secfedner.plan.settings import Settings
from secfedner.report import charts, gains, masking
from secfedner.report.held_out import RunNotes, measure_run
from secfedner.report.model_card import ModelCard, TrainingRun
from secfedner.report.rows import (
    Finished,
    Row,
    by_reason,
    caveats,
    score_table,
    spell,
    verdicts,
    with_gains,
    with_sites,
)
from secfedner.report.statements.observers import exposure, heading, this_machine
from secfedner.report.terminal import printable
from secfedner.runs.folder import RunFolder

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("secfedner.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(
    frame=charts, resamples=RESAMPLES, spell=spell, gains=gains, masking=masking
)
_TEMPLATES.filters["gain_cells"] = gains.cells
# These are long, and no help to a reader.
_UNLISTED = {
    "roster",
    "vectors_digest",
    "encoder_digest",
    "examples_digest",
    "common_words_digest",
    "word_classes_digest",
    "authority",
    "continues",
}
_CARD = "MODEL_CARD.md"
_Sights = tuple[tuple[str, str], ...]


def write_run_page(folder: RunFolder, notes: RunNotes | None) -> None:
    """Also the model card. A run whose model was taken away before it was analysed gets no page.

    Without `notes` there is nothing to measure, so a card that is there stays.
    """
    if folder.analysis_path.exists():
        run = Finished.load(folder)
        if folder.model_path.is_dir() and (notes or not (folder.model_path / _CARD).exists()):
            # A private model's folder is passed on, and no ε covers a score.
            held_out = None
            if notes and not run.plan.epsilon:
                held_out = measure_run(run.plan, notes, folder.model_path)
            about = TrainingRun.finished(folder, run.plan, run.result)
            card = ModelCard(run.plan.labels or (), run.result.model_digest, about, held_out)
            write_card(folder.model_path, card)
        rows = [Row({}, [run])]
        write_page(folder.report_path, "Run", rows, {}, caveats(rows))


def write_card(model: Path, card: ModelCard) -> None:
    write_bytes(model / _CARD, card.markdown().encode())
    write_bytes((model / _CARD).with_suffix(".html"), card_page(card))


def card_page(card: ModelCard) -> bytes:
    title, _, rest = card.markdown().partition("\n")
    content = MarkdownIt("commonmark", {"html": False}).enable("table").render(rest)
    return rendered(
        "card.html", title=title.removeprefix("# "), content=content, verdict=card.verdict()
    )


def write_page(
    path: Path, kind: str, rows: Sequence[Row], not_run: Mapping[str, str], notes: Sequence[str]
) -> None:
    result = rows[0].runs[0].result
    lines, scale = charts.by_type(rows)
    headings, cells = score_table(rows)
    page = rendered(
        "report.html",
        title=f"{kind}: {printable(path.absolute().parent.name)}",
        verdicts=verdicts(rows, has_totals=kind == "Run"),
        result=result,
        rows=rows,
        table=with_sites(rows),
        headings=headings,
        cells=cells,
        not_run=by_reason(not_run),
        leaks=charts.by_peer(rows),
        # A page is passed on, and under differential privacy these figures are outside ε.
        gain_runs=[(name, run.gains) for name, run in with_gains(rows) if not run.plan.epsilon],
        curves=[c for c in (charts.by_round(rows), charts.by_epsilon(rows)) if c],
        type_lines=lines,
        type_scale=scale,
        exposures=_exposures(rows, has_totals=kind == "Run"),
        this_machine=this_machine(rows[0].plan),
        exposure_heading=heading(rows[0].plan),
        evidence=masking.evidence(rows[0].plan, result.masking) if kind == "Run" else None,
        notes=notes,
        splits=charts.by_split(rows),
        settings=listed_settings([run.plan for row in with_sites(rows) for run in row.runs]),
    )
    write_bytes(path, page)


def rendered(name: str, **values: object) -> bytes:
    page = _TEMPLATES.get_template(name).render(version=VERSION, **values)
    return page.encode("utf-8", "backslashreplace")


def _exposures(rows: Sequence[Row], has_totals: bool) -> dict[_Sights, dict[str, None]]:
    """Each distinct account of who could see what, with the rows that it is true of."""
    names: dict[_Sights, dict[str, None]] = {}
    for row in with_sites(rows):
        # In a comparison, the data set's total when one run ended is soon out of date.
        privacy = row.privacy and {**row.privacy, **({} if has_totals else {"dataset": None})}
        sights = exposure(row.plan, privacy, row.runs[0].facts.ancestors)
        names.setdefault(tuple(sights.items()), {})[row.name] = None
    return names


def listed_settings(every: Sequence[Settings]) -> dict[str, object]:
    """Those that all the plans share."""
    unused = set(ONLY_BILSTM if any(plan.model == "linear" for plan in every) else ())
    if any(plan.least_documents is None for plan in every):
        unused.add("min_documents")
    plans = [plan.model_dump(exclude={*_UNLISTED, *unused}, exclude_none=True) for plan in every]
    return {
        name: _in_a_line(value)
        for name, value in plans[0].items()
        if all(plan.get(name) == value for plan in plans)
    }


def _in_a_line(value: object) -> object:
    if isinstance(value, dict):
        return "{" + "; ".join(f"{key}: {_in_a_line(each)}" for key, each in value.items()) + "}"
    return ", ".join(map(str, value)) if isinstance(value, tuple) else value
