"""Running a command under bubblewrap, so that it can change only its own folder.

`planning` works out a `Sandbox` for a folder, from `installations` (the programs that it needs) and
`in_place` (what stays read-only in a folder of the person's). `mounts` puts that in order, and
`command` makes the command line. What then runs is `wrapper/`, which stays outside the sandbox and
is its only way to the network.

Nothing that a sandbox can write is trusted. Code outside opens such a path only through
`wrapper/no_links.py`, and never lets a link there decide what is mounted.
"""
