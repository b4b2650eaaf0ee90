"""A module for each way to deliver. Each is imported when a destination first needs it."""
