"""Settings, their defaults, the privacy rules, and the resolved plan."""
