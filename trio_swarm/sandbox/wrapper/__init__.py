"""The program that starts a sandbox and serves it. `main.py` describes it.

It runs under a keeper and outlives upgrades. So it imports only the standard library and this
folder, and it is run from a copy in the state folder. Each launch waits for it, so only the
proxy imports the slow modules, such as `typing` and `socket`.
"""
