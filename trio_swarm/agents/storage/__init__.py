"""An agent's files: its log, its checkpoint and its index, and how they are read back."""
