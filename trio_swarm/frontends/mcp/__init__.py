"""`swarm mcp`: tools with which one agent runs others, over the Model Context Protocol."""
