"""One run's schedule, sites and folder, whichever driver runs it."""
