"""Tagging text with a stored model, and scoring it."""
