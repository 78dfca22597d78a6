"""Plumbing that knows nothing of inspection."""
