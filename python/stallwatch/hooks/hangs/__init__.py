"""Hooks that only the hang rule needs. Without that rule they do nothing."""
