"""Private: what a person sees in the terminal."""
