"""How words become numbers without a shared word list."""
