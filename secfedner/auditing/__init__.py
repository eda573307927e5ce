"""What a plan leaks, by its rules and by measurement."""
