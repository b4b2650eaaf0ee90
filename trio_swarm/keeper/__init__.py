"""The keeper: a small process that holds an engine while daemons come and go."""
