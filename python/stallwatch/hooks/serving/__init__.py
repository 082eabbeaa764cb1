"""Hooks for servers: their event loop's lag, their queues, and where each request waits."""
