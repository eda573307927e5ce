"""The command line. Its commands and flags are public, and this code is not."""
