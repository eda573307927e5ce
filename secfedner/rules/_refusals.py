"""Plans that would void a guarantee, or only seem to give one. No command runs them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from secfedner import _recipes
from secfedner.rules._finding import Finding
from secfedner.secagg._terms import MIN_SUM, threshold_problem

if TYPE_CHECKING:
    from secfedner.plan import Plan


def privacy_refusals(plan: "Plan") -> Iterator[Finding]:
    if plan.epsilon is None:
        if stray := [name for name in _recipes.PRIVACY_SETTINGS if name in plan._given]:
            yield Finding(
                "dp-setting-without-dp",
                "high",
                f"The setting {stray[0]} does nothing without differential privacy.",
                "Switch that on with --epsilon, or leave the setting out.",
            )
        return
    if plan.vocab == "census":
        yield Finding(
            "census-under-dp",
            "high",
            "The census shows which words the sites use, with no noise, so it would void "
            "the ε guarantee.",
            "Use --vocab public or hashed.",
        )
    local = [name for name in (*_recipes.LOCAL_TRAINING, "preset") if name in plan._given]
    if plan._samples_units and local:
        reason = (
            "with several local steps, the later ones would see a model that carries only "
            "one site's share of the noise"
            if plan.dp_noise == "shared"
            else "the accounting covers no further local steps"
        )
        yield Finding(
            "local-steps-under-dp",
            "high",
            f"With the {plan.dp_unit} as the unit of privacy, a round is exactly one gradient "
            f"step: {reason}.",
            f"Leave out {', '.join(local)}. To change the training, "
            "set --rounds, --sample-rate or global_learning_rate.",
        )
    if plan.dp_unit == "sentence" and plan.encoder_context == "document":
        yield Finding(
            "context-across-units",
            "high",
            "With the document as context, one sentence would change the features of many others.",
            "Use --encoder-context sentence, or a larger --dp-unit.",
        )
    if plan.dp_unit == "site" and (plan.dp_units or plan.sample_rate != 1):
        yield Finding(
            "sampled-sites",
            "high",
            "With --dp-unit site, every site takes part in every round.",
            "Leave out --dp-units and --sample-rate.",
        )


def site_refusals(plan: "Plan") -> Iterator[Finding]:
    """These need the number of sites."""
    if plan.dp_noise == "shared" and plan.clients > 1 and not plan.secure_agg:
        yield Finding(
            "shared-noise-unmasked",
            "high",
            "Shared noise needs secure aggregation: without masks, the coordinator would see "
            "each update with only a share of the noise.",
            "Leave out --no-secure-agg, or add --dp-noise local.",
        )
    problem = threshold_problem(plan.clients, plan.max_dropouts, plan.colluders)
    if plan._is_masked and problem:
        fix = "Add sites, or lower --max-dropouts or --colluders."
        if plan.clients == 2:
            fix = "Use three sites or more, or give up the protection with --no-secure-agg."
        message = f"Secure aggregation cannot protect this run: {problem}."
        if plan.clients - plan.max_dropouts < MIN_SUM:
            yield Finding("too-few-sites", "high", message, fix)
        else:
            yield Finding("threshold-too-low", "high", message, fix)
