"""A comparison as JSON and CSV. docs/formats.md describes both."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from secfedner._report.rows import Row, spell

_VERSION = 1
_FIGURES = ("precision", "recall", "f1", "f1_sd", "seconds", "epochs", "bytes_sent", "protection")
_PRIVACY = ("epsilon", "delta", "unit")


def as_json(
    rows: Sequence[Row], not_run: Mapping[str, str], notes: Sequence[str]
) -> dict[str, Any]:
    result = rows[0].runs[0].result
    return {
        "version": _VERSION,
        "scored_on": result.scored_on,
        "synthetic": result.synthetic,
        "rows": [_record(each, row) for row in rows for each in (row, *row.alone)],
        "not_run": [{"name": name, "reason": reason} for name, reason in not_run.items()],
        "notes": list(notes),
    }


def _record(row: Row, joined: Row) -> dict[str, Any]:
    privacy = row.privacy
    return {
        "name": row.name,
        "settings": dict(row.settings),
        "alone": row.site,
        "beside": joined.name if row.site else None,
        **{name: row.mean(name) for name in ("precision", "recall", "f1", "seconds", "epochs")},
        "f1_sd": row.spread,
        "bytes_sent": row.bytes_sent,
        "protection": row.protection,
        "privacy": privacy and {name: privacy[name] for name in _PRIVACY},
        "runs": [
            {"seed": run.plan.seed, "f1": run.result.f1, "folder": run.result.folder.name}
            for run in row.runs
        ],
    }


def as_csv(comparison: Mapping[str, Any]) -> bytes:
    records = comparison["rows"]
    varied = list(dict.fromkeys(name for record in records for name in record["settings"]))
    text = io.StringIO()
    writer = csv.writer(text)
    spent = [f"privacy_{name}" for name in _PRIVACY]
    writer.writerow(["name", *varied, "alone", "beside", "seeds", *_FIGURES, *spent])
    for record in records:
        settings, privacy = record["settings"], record["privacy"] or {}
        cells = [
            record["name"],
            *(spell(settings[name]) if name in settings else None for name in varied),
            record["alone"],
            record["beside"],
            len(record["runs"]),
            *(record[name] for name in _FIGURES),
            *(privacy.get(name) for name in _PRIVACY),
        ]
        writer.writerow(map(_never_a_formula, cells))
    # Without the byte-order mark, Excel misreads the ε.
    return text.getvalue().encode("utf-8-sig")


def _never_a_formula(cell: Any) -> Any:
    """A spreadsheet would run text that starts so, also after a `;` where that splits cells."""
    if not isinstance(cell, str):
        return cell
    parts = cell.split(";")
    return ";".join("'" * p.lstrip(' "').startswith(("=", "+", "-", "@")) + p for p in parts)
