"""Each engine's own terminal interface: how to launch it, and how to tell what it is doing."""
