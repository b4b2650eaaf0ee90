"""Agents whose engine runs under a keeper and speaks a protocol on its pipes."""
