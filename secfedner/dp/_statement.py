"""How an ε is put into words: rounded up, and never without its δ and its unit."""

from decimal import ROUND_CEILING, Context


def statement(epsilon: float, delta: float | None, unit: str | None) -> str:
    rounded = Context(prec=3, rounding=ROUND_CEILING).create_decimal(repr(epsilon))
    return f"ε ≤ {float(rounded):g} (δ = {delta!r}, per {unit})"
