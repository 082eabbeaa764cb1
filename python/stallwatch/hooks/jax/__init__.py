"""Hooks on JAX: its jitted calls, which python/native/jit_calls.cpp counts, its compiles and its blocking reads."""
