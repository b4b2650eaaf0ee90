"""`swarm web`: one page, and the daemon's JSON-RPC over WebSocket, in a process of its own."""
