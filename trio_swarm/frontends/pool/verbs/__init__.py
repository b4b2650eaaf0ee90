"""What each verb of `swarm pool` does and prints. `cli/verbs/pool.py` has their flags."""
