"""The starter, a model that has read no private text, and the notes that it learns from."""
