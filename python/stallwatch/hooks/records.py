"""The numbers of the records and their enumerations in src/events/workloads.hpp."""

REQUEST, MAP, COMPILE = 85, 86, 87

ROW, FIT, TASK = range(3)
DATASETS, TRL, JOBLIB, SCIKIT_LEARN = range(4)
NO_CACHE, HIT, NO_FILE, IN_MEMORY, DISABLED, UNHASHABLE = range(6)
FIRST, UNKNOWN, SHAPE, TYPE, STRUCTURE, VALUE, NEW_FUNCTION = range(7)
