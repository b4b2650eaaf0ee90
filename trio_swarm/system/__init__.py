"""Files, sockets and processes. What differs between Linux and macOS is in `platforms/`."""
