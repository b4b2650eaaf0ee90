"""The operating system: files, sockets and processes. What only Linux has stays in here."""
