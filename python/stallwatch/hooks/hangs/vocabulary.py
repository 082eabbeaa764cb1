"""The numbers of Advance in src/events/progress.hpp."""

BATCH, BAR = 3, 4
TASKS_SUBMITTED, TASK_BEGAN, TASK_ENDED = range(9, 12)
