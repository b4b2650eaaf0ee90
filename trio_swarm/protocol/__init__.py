"""What travels on the socket. Nothing here does I/O.

`errors`, `framing` and `limits` import only the standard library, so that the command line, which
uses them, starts fast.
"""

# Raised only for a change that an older client could not ignore.
VERSION = 1
