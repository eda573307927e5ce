"""Kinds of file. Each is a `Walk`: it hands its records in, and takes them back redacted."""
