"""What travels on the socket. No I/O. `errors`, `framing` and `limits` need no third party."""

# Raised only for a change that an older client could not ignore.
VERSION = 1
