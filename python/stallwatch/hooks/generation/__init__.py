"""Hooks on transformers' `generate`: each request, and in python/native/generation.cpp each of its tokens."""
