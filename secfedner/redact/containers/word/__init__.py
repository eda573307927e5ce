"""The steps by which a Word file becomes one that holds no text but what is searched."""
