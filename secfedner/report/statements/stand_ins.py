"""Which labels get stand-ins and which stay, in this run and in those behind its model."""

from dataclasses import replace

from secfedner.plan.lineage import Lineage, Origin, ancestors_of
from secfedner.plan.replaced import Replaced, listed
from secfedner.plan.settings import Settings
from secfedner.plan.stand_ins import KINDS, MAY_BE_COMMON

_OFF = "Stand-ins are off: the text is trained on as written, with its real names."
_TAUGHT = "In unlabelled text, the teacher does the annotating, so a name that it misses stays."


def replacements(
    plan: Settings, ancestors: Lineage, weakened_here: tuple[str, ...] = ()
) -> list[str]:
    """A few lines, for the start of a run, a site's audit and the card."""
    replaced = _replaced_here(plan, weakened_here)
    lines = replaced_in_words(replaced, ancestors_of(plan, ancestors))
    if replaced and plan.locale:
        lines.insert(1, f"The stand-ins and the common words are those of --locale {plan.locale}.")
    return [*lines, _TAUGHT] if replaced and plan.teacher else lines


def replacements_in_brief(
    plan: Settings, ancestors: Lineage, weakened_here: tuple[str, ...]
) -> list[str]:
    """For the consent screen. It leaves out the lists of labels, but no weakness."""
    replaced = _replaced_here(plan, weakened_here)
    if replaced is None:
        return [_OFF]
    count = f"{len(replaced.labels)} of the {len(replaced.kinds)} labels"
    stays = "Missed names" if replaced.replaces_common else "Missed names and common places"
    summary = f"Stand-ins replace {count}. {stays} stay as written."
    return [summary, *_weaknesses(replaced, ancestors_of(plan, ancestors))]


def _replaced_here(plan: Settings, weakened_here: tuple[str, ...]) -> Replaced | None:
    replaced = Replaced.of(plan)
    if replaced and weakened_here:
        return replace(replaced, weakened=tuple({*replaced.weakened, *weakened_here}))
    return replaced


def replaced_in_words(replaced: Replaced | None, ancestors: Lineage) -> list[str]:
    if replaced is None:
        return [_OFF]
    lines = [_replacing(replaced), f"These stay as written: {'; '.join(_staying(replaced))}."]
    return [*lines, *_weaknesses(replaced, ancestors)]


def _weaknesses(replaced: Replaced, ancestors: Lineage) -> list[str]:
    lines = []
    if replaced.weakened:
        lines.append(f"Real identifiers may be trained on for {listed(replaced.weakened)}.")
    if earlier := real_names_behind(ancestors):
        lines.append(f"The model builds on one that {earlier}, and stand-ins do not undo that.")
    return lines


def _replacing(replaced: Replaced) -> str:
    by_list: dict[str, list[str]] = {}
    for label in sorted(replaced.labels):
        by_list.setdefault(KINDS.get(replaced.kinds[label], KINDS["other"]), []).append(label)
    each = [f"{listed(labels)} by {what}" for what, labels in by_list.items()]
    each.append("whatever the patterns for e-mail, URLs, telephones, ids and long numbers find")
    return f"Replaced by stand-ins before training: {'; '.join(each)}."


def _staying(replaced: Replaced) -> list[str]:
    stays = []
    if kept := replaced.kinds.keys() - set(replaced.labels):
        stays.append(listed(kept))
    common = [label for label, kind in replaced.kinds.items() if kind in MAY_BE_COMMON]
    if common and not replaced.replaces_common:
        stays.append(f"{listed(common)} where all the words are common ones")
    return [*stays, "generic words such as titles", "the rest of the text, with any missed name"]


def real_names_behind(ancestors: Lineage) -> str | None:
    """Completes "a model that". None if every one of these runs had its stand-ins."""
    known = [origin for origin in ancestors if origin]
    if any(origin.stand_ins is None for origin in known):
        return "was trained on real names"
    if len(known) < len(ancestors) or not all(hides_names(origin.stand_ins) for origin in known):
        return "may have been trained on real names"
    return None


def hides_names(replaced: Replaced | None) -> bool:
    """Whether a run may claim the guarantee for its own text."""
    return replaced is not None and not replaced.weakened


def trained_on(origin: Origin) -> str:
    """Completes "trained"."""
    replaced = origin.stand_ins
    if replaced is None:
        return "on real names"
    words = f"on stand-ins for {listed(replaced.labels) or 'no label'}"
    if replaced.weakened:
        words += f" (real identifiers may have stayed for {listed(replaced.weakened)})"
    return words
