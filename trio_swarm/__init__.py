"""A daemon that keeps coding agents working. Programs reach it through `trio_swarm.client`."""

__version__ = "0.2.0"
