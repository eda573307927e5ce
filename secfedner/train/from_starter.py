"""`--from` a starter, which asks for the linear model with the starter's warm start.

A starter's vocabulary key is public. So its weights are never taken over: the first site trains
them anew, under the run's own key and labels.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.models.storage import read_lineage
from secfedner.plan.recipes import generated_notes
from secfedner.plan.settings import Settings
from secfedner.starter.cache import PREFIX, names_a_starter, starter_locale
from secfedner.starter.labels import OWN_LABELS


def locale_of_starter(model: Path) -> str | None:
    """None for a model that is no starter."""
    if names_a_starter(model):
        return starter_locale(str(model).removeprefix(PREFIX))
    last = read_lineage(model)[-1]
    return last.starter if last else None


def starter_pins(
    plan: Settings, locale: str, *, has_vectors: bool, has_encoder: bool
) -> dict[str, Any]:
    """The settings that a new run's plan gets."""
    if plan.initial_model:
        raise _by_digest()
    given = plan.given
    if given.get("model", "linear") != "linear" or given.get("warm_start") == 0:
        raise InputError(
            "A run that starts --from a starter has the linear model and a warm start. Leave out "
            "--model and --warm-start, or else --from."
        )
    if plan.locale not in (None, locale):
        raise InputError(
            f"The starter is for {locale}, and the plan's locale is {plan.locale}. Make them the "
            "same, or leave out --locale."
        )
    notes = generated_notes(
        has_vectors=has_vectors, has_encoder=has_encoder, is_private=plan.epsilon is not None
    )
    return {"model": "linear", "locale": locale, "warm_start": given.get("warm_start", notes)}


def check_starter(plan: Settings, locale: str, pins: Mapping[str, Any]) -> None:
    """For a plan that cannot change. `pins` are those of the starter's vectors and encoder."""
    if plan.initial_model:
        raise _by_digest()
    digests = [name for name in ("vectors_digest", "encoder_digest") if name in pins]
    has_its_inputs = all(getattr(plan, name) == pins[name] for name in digests)
    if not (
        plan.model == "linear" and plan.warm_start and plan.locale == locale and has_its_inputs
    ):
        raise InputError(
            "The plan does not start from this starter. Leave out --from, or make a new plan with "
            "it."
        )


def _by_digest() -> InputError:
    return InputError(
        "The plan has an initial_model, and --from names a starter, whose key is public. To start "
        "from a starter, make the plan with --from starter:LOCALE, and with no --initial-model."
    )


def with_own_labels(found: Sequence[str], progress: Progress) -> tuple[str, ...]:
    """Data that has most of the starter's labels keeps the rest of them too.

    A few notes may well have no e-mail address, and the model should still know one. Data with
    fewer labels leaves the others unmarked, which would teach the model to pass them over.
    """
    lacking = sorted(set(OWN_LABELS) - set(found))
    if 2 * len(lacking) > len(OWN_LABELS):
        return tuple(found)
    if lacking:
        progress.warn(
            f"No note has {', '.join(lacking)}, so the model keeps what the starter knows of them. "
            "If your notes hold any, annotate them: they would be trained on as written."
        )
    return tuple(sorted({*found, *lacking}))


def refuse_public_key(key: bytes | None) -> None:
    if key:
        # The starter's modules import torch.
        from secfedner.starter import in_a_run

        in_a_run.refuse_public_key(key)
