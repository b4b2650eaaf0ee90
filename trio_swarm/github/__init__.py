"""GitHub, reached only through the person's own `gh`: pull requests, and the checks on them."""
