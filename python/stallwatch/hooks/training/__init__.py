"""Hooks on torch and the frameworks built on it. python/native/phase_machine.hpp turns their calls into phases."""
