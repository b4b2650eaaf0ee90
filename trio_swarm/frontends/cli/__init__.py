"""The `swarm` command. Scripts call it constantly, so it imports only the standard library."""
