"""From raw notes to training data: what to annotate, how to split it, and how good it is."""
