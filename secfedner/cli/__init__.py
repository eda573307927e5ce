"""Private: argument parsing. The commands and flags themselves are public."""
