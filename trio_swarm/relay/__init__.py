"""Telling destinations, such as a phone or a webhook, what each agent is doing."""
