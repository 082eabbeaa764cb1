"""The kinds of progress that the hooks report."""

from ..._native import Advance

BATCH, BAR = Advance.batch, Advance.bar
TASKS_SUBMITTED, TASK_BEGAN, TASK_ENDED = Advance.tasks_submitted, Advance.task_began, Advance.task_ended
