"""The starter: a model that has read no private text, and the generated notes that it learns from."""
