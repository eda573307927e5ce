"""A federation across machines, on NATS JetStream. docs/deployment.md is its manual."""
