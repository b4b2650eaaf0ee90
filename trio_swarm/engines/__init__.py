"""Translation between each engine's protocol and ours. No I/O: adding an engine is one file."""
