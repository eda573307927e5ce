"""Documents, and reading, cutting and splitting them."""
