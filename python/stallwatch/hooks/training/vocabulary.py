"""The values of the step tracker's enumerations that the hooks pass to it."""

from ..._native import BatchUse, Metric, Phase, TrainingField

INPUT, FORWARD, BACKWARD, OPTIMIZER = Phase.input, Phase.forward, Phase.backward, Phase.optimizer
EVALUATION, CHECKPOINT, WORKER_START = Phase.evaluation, Phase.checkpoint, Phase.worker_start
EXCHANGE = Phase.other_exchange

RANK, RANKS, POSITION = TrainingField.rank, TrainingField.ranks, TrainingField.position
TOTAL_STEPS, PARAMETERS = TrainingField.total_steps, TrainingField.parameters

FOR_TRAINING, FOR_EVALUATION = BatchUse.training, BatchUse.evaluation

LOSS, LEARNING_RATE, GRADIENT_NORM = Metric.loss, Metric.learning_rate, Metric.gradient_norm
