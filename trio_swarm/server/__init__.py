"""JSON-RPC on the Unix socket.

`listener.py` accepts a client, `connection.py` reads its requests, and a function in `handlers/`
carries each one out. Replies and events go back through the connection's `outbox.py`.
"""
