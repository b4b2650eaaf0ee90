"""The decisions about an agent, as pure functions of its ledger. Nothing here does I/O."""
