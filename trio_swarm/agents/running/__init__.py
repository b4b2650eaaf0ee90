"""The task that launches an agent's engine and follows it, headless or in a pane."""
