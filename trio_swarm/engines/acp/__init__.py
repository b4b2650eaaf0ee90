"""The Agent Client Protocol, for OpenCode, Gemini CLI and agents named in the settings."""
