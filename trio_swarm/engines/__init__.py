"""Translation between each engine's protocol and ours.

Nothing here does I/O. An engine's folder has a `Dialogue` for running it headless (see `base.py`)
and a `Tui` for running it in a pane (see `tui_base.py`). The daemon feeds them what the engine
says, and records what they report. `catalog.py` lists the engines.
"""
