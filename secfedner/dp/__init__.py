"""Private: clipping, noise, accounting and the ledger."""
