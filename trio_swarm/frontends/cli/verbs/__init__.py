"""Each module adds a few verbs to the parser, and carries them out."""
