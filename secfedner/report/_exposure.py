"""Who could see what under a plan, in plain words. SECURITY.md gives the full table."""

from secfedner.plan import Plan


def exposure(plan: Plan) -> dict[str, str]:
    has_table = plan.vocab != "public"
    holder = "can learn about the training text from the model; there is no differential privacy."
    if has_table:
        holder = f"can test guessed words with its key, and {holder}"
    if plan.clients == 1:
        return {"Centralised": "one site held all the text.", "Model holder": holder}
    peers = "see the model, each round's sum, and the total number of sentences"
    if plan.max_dropouts or plan.clients == 2:
        peers += "; can work out the size and update of " + (
            "the other site" if plan.clients == 2 else "a site that drops out, roughly"
        )
    peers += (
        "; can test a guessed word against the rows that moved."
        if has_table
        else "; the sums can still reveal text."
    )
    coordinator = (
        "sees the plan and masked numbers: no word, update, site size or model."
        if plan.secure_agg
        else "sees each site's update and size, and so the model. Updates can reveal text."
    )
    return {"Coordinator": coordinator, "Other sites": peers, "Model holder": holder}
