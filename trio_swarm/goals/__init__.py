"""Goals: carrying a task through its check and its review, and landing it once."""
