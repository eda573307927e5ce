"""Whether a model fits the text that it redacts, judged with no annotations."""
