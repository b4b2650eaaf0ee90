"""`swarm acp`: an Agent Client Protocol (v1) agent whose sessions are the daemon's agents."""
