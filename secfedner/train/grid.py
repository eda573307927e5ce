"""From a list of values for each setting to the distinct combinations."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from secfedner.data.options import ReadOptions
from secfedner.errors import InputError
from secfedner.plan.fields import LOCAL_TRAINING, PRIVACY_SETTINGS, WARM_START
from secfedner.plan.files import checked_singly
from secfedner.plan.plan import Plan
from secfedner.plan.recipes import Case
from secfedner.plan.settings import Settings
from secfedner.plan.stand_ins import parse_stand_ins, spelt_stand_ins
from secfedner.vocab import named_vectors
from secfedner.vocab.vector_files import VectorFiles, from_stored

Cell = dict[str, Any]
Axes = Mapping[str, list[Any]]
_MOST_RUNS = 1000
# The ε that the audit's fixes advise.
USUAL_EPSILON = 3.0
_BETWEEN_SITES = ("split", "secure_agg", "max_dropouts", "colluders", "simulate_dropout")


def values_of(name: str, given: object) -> list[Any]:
    """One setting's values, each checked. A list is one value if the setting takes it as one."""
    values = [given]
    if isinstance(given, list | tuple | range):
        with suppress(InputError):
            return [checked_singly({name: given})[name]]
        values = list(given)
    if not values:
        raise InputError(f"The list for `{name}` is empty. Give it a value, or leave it out.")
    return [None if value is None else checked_singly({name: value})[name] for value in values]


def with_default_question(axes: Axes, alone: bool) -> Axes:
    """With nothing else to compare, it is each vocabulary, with and without stand-ins and ε.

    A setting that is given keeps its one value. An encoder is compared with none instead.
    """
    varies = any(len(values) > 1 for name, values in axes.items() if name != "seed")
    if varies or alone or axes.keys() & {"vocab", "preset"}:
        return axes
    encoder = axes.get("encoder", [None])[0]
    if encoder:
        return {**axes, "encoder": [None, encoder]}
    needs_a_table = axes.get("model") in (["linear"], ["combined"])
    return {
        "vocab": ["hybrid", "hashed"] if needs_a_table else ["public", "hashed", "census"],
        "stand_ins": ["on", "off"],
        "epsilon": [None, USUAL_EPSILON],
        **axes,
    }


def cells(axes: Axes) -> list[Cell]:
    """Each combination, less the settings that only other combinations have a use for."""
    count = math.prod(map(len, axes.values()))
    if count > _MOST_RUNS:
        raise InputError(f"The lists make {count:,} runs. Shorten them to {_MOST_RUNS:,} or fewer.")
    every = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    # A setting that no combination uses stays, so that the plan explains what is wrong with it.
    never_used = set.intersection(*(set(_unused(cell)) for cell in every))
    distinct = []
    for cell in every:
        cell = _without(cell, set(_unused(cell)) - never_used)
        if cell not in distinct:
            distinct.append(cell)
    return distinct


def used(cell: Cell) -> Cell:
    return _without(cell, {*_unused(cell), *(name for name in cell if cell[name] is None)})


def plan_of(cell: Cell) -> Plan:
    return Plan.draft(**_without(cell, {"vectors", "encoder"}))


def _without(cell: Cell, names: set[str]) -> Cell:
    return {name: value for name, value in cell.items() if name not in names}


def _unused(cell: Cell) -> Iterator[str]:
    if cell.get("vocab") in ("hashed", "census", "encoder"):
        yield from ("vectors", "vectors_digest", "vectors_dimension")
    if cell.get("vocab") != "census":
        yield from ("census_min_sites", "census_max_words")
    if not cell.get("encoder"):
        yield from (name for name in Settings.model_fields if name.startswith("encoder_"))
    if cell.get("clients") == 1:
        yield from _BETWEEN_SITES
    elif not cell.get("max_dropouts"):
        yield "simulate_dropout"
    if cell.get("epsilon") is None:
        yield from PRIVACY_SETTINGS
        if not _may_be_linear(cell):
            yield from WARM_START
            if cell.get("stand_ins") == "off":
                yield "locale"
    elif cell.get("dp_unit") == "site":
        yield from ("dp_units", "sample_rate")
    else:
        yield from (*LOCAL_TRAINING, "min_documents")
    if cell.get("vocab") in ("public", "encoder"):
        yield "min_documents"


def _may_be_linear(cell: Cell) -> bool:
    case = Case({name: value for name, value in cell.items() if value is not None}, None)
    return case.is_hashed and not case.shapes_a_bilstm and cell.get("model") in (None, "linear")


def vectors_of(cell: Cell) -> VectorFiles | None:
    """The downloaded GloVe stands in where a run needs vectors and names none."""
    if cell.get("vectors"):
        return from_stored(cell["vectors"])
    vocab = cell.get("vocab") or ("public" if cell.get("preset") else None)
    needs_vectors = vocab in ("public", "hybrid") and "vectors_digest" not in cell
    return named_vectors.GLOVE if needs_vectors else None


def settings_alone(cell: Cell) -> Cell:
    """A site that shares nothing has no use for masks, noise or a census. Its data is read."""
    unneeded = {*_BETWEEN_SITES, *PRIVACY_SETTINGS, "epsilon", "roster"}
    unneeded |= {*ReadOptions.model_fields, "sites"}
    if cell.get("vocab") == "census":
        unneeded |= {"census_min_sites", "census_max_words"}
        cell = cell | {"vocab": "hashed"}
    return _without(cell, unneeded) | {"clients": 1}


def with_labels(cell: Cell, labels: Collection[str]) -> Cell:
    """For data that has only these labels. A plan refuses a kind of stand-in for any other."""
    mode, chosen = parse_stand_ins(cell.get("stand_ins") or "on")
    if not chosen:
        return cell
    kept = [f"{label}={kind}" for label, kind in chosen.items() if label in labels]
    return cell | {"stand_ins": spelt_stand_ins(",".join([mode, *kept]))}


def shown_settings(cell: Cell, axes: Axes) -> Cell:
    """The settings that tell this cell's row from the others."""
    varied = {name: cell[name] for name in cell if len(axes[name]) > 1 and name != "seed"}
    for axis in (axis for axis in ("vectors", "encoder") if varied.get(axis)):
        names = [_named(value, is_short=True) for value in axes[axis] if value]
        varied[axis] = _named(varied[axis], is_short=len(set(names)) == len(names))
    if varied.get("vectors", True) is None and vectors_of(cell):
        varied["vectors"] = str(named_vectors.GLOVE)
    return varied


def _named(value: Any, *, is_short: bool) -> str:
    """A file, or several that go side by side."""
    paths = value if isinstance(value, list | tuple) else [value]
    return "+".join(Path(path).name if is_short else str(path) for path in paths)
