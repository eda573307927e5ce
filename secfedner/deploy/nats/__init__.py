"""The transport: a connection, whole messages on streams, and the server."""
