"""The points in an agent's past, and what is done with them: undo, fork, hand over and archive."""
