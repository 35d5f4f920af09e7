"""Sinks written in Python, and the bridge through which the core calls them."""
