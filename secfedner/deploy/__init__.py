"""A federation of real sites over NATS. The modules `site` and `coordinator` are its interface."""
