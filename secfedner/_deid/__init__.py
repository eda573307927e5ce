"""De-identification: text without its entities."""
