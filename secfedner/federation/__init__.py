"""Private: sites, the global step, and the driver that runs them on one machine."""
