"""Jobs, which send a prompt to an agent on a schedule.

A slot is a time at which a job is due, and a run is what came of a slot. `slots.py` decides when a
job fires, `runner.py` keeps the time, and `runs.py` follows each run to its end.
"""
