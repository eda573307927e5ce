"""Private: the privacy rules. `audit` lists their findings, and `run` refuses or warns by them."""
