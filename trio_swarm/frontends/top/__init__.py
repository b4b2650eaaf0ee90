"""The dashboard, a Textual program."""
