"""Private: readers, documents, splits and the demo corpus."""
