"""The numbers of Phase and Fact in src/events/phase.hpp, and of Feed in python/native/phase_machine.hpp."""

INPUT, FORWARD, BACKWARD, OPTIMIZER, EVALUATION, CHECKPOINT = range(1, 7)
COMPILE, RECOMPILE = 8, 9
WORKER_START = 11
EXCHANGE = 14

RANK, RANKS, POSITION, TOTAL_STEPS, PARAMETERS = range(5)
PASS = 6

FEEDS_UNKNOWN, FEEDS_TRAINING, FEEDS_EVALUATION = range(3)

# The report prefers a metric that the script gives under the plain name.
AUTO = "auto/"
