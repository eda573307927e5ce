"""Who could see what under a plan, in plain words. SECURITY.md gives the full table."""

from secfedner.plan import Plan


def exposure(plan: Plan) -> dict[str, str]:
    if plan.clients == 1:
        return {"Centralised": "one site held all the text.", "Model holder": _holder(plan)}
    return {
        "Coordinator": _coordinator(plan),
        "Other sites": _peers(plan),
        "Model holder": _holder(plan),
    }


def _coordinator(plan: Plan) -> str:
    if not plan.secure_agg:
        hashes = " It sees each site's keyed word hashes." * (plan.vocab == "census")
        return (
            f"sees each site's update and size, and so the model. Updates can reveal text.{hashes}"
        )
    census = (
        " It learns keyed word hashes with their site counts. Given the model's key, it could "
        "test any word against them."
    ) * (plan.vocab == "census")
    return f"sees the plan, with its labels, but no word, update, site size or model.{census}"


def _peers(plan: Plan) -> str:
    sights = ["see the model, each round's sum and the total number of sentences"]
    if plan.clients - plan.max_dropouts <= 2:
        sights.append("can work out another site's size and update from a sum of one or two")
    elif plan.max_dropouts:
        sights.append("learn the size of a site that drops out, and can work out its update")
    if plan.vocab == "census":
        sights.append("can test whether a guessed word passed the census, and when it was used")
    elif plan.vocab != "public":
        sights.append("can test a guessed word against the rows that moved")
    return "; ".join(sights) + ". Sums can reveal text."


def _holder(plan: Plan) -> str:
    guesses = ", and can test guessed words with its key" * (plan.vocab != "public")
    return f"can learn about the training text{guesses}. There is no differential privacy."
