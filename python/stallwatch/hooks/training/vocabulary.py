"""The numbers of Phase and TrainingField in src/events/phase.hpp, and of BatchUse and Metric in src/steps."""

INPUT, FORWARD, BACKWARD, OPTIMIZER, EVALUATION, CHECKPOINT = range(1, 7)
WORKER_START = 11
EXCHANGE = 14

RANK, RANKS, POSITION, TOTAL_STEPS, PARAMETERS = range(5)

FOR_TRAINING, FOR_EVALUATION = 1, 2

LOSS, LEARNING_RATE, GRADIENT_NORM = 0, 3, 4
