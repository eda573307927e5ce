"""`audit --measure`: trial runs with planted names, and attacks on what each party receives."""
