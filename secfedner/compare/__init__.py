"""Private: `secfedner compare`, which runs a grid of plans."""
