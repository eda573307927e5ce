"""A public, frozen transformer that gives each word a feature in its context."""
