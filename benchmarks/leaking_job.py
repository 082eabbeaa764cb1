"""Leaks half a megabyte a step until it is killed: evenly, under a sawtooth, after a warm-up, or unevenly."""

import itertools
import random
import sys
import time

import stallwatch

MIB = 1 << 20
shape = sys.argv[1]
draw = random.Random(1)
leaked: list[bytes] = []
garbage: list[bytes] = []
for step in itertools.count():
    leaked.append(b"x" * (draw.randrange(MIB) if shape == "uneven" else MIB // 2))
    if shape == "warm-up" and step < 50:
        leaked.append(b"x" * 4 * MIB)
    if shape == "sawtooth":
        garbage = [*garbage, b"x" * 4 * MIB] if step % 37 else []
    time.sleep(0.02)
    stallwatch.step()
