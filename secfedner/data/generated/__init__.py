"""Invented notes for a warm start: a small grammar for each language, filled in by Faker."""
