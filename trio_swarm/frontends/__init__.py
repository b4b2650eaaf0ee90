"""Programs for people. They reach the daemon only through `trio_swarm.client`."""
