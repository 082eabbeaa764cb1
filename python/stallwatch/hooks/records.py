"""The kinds of the records in src/events/workloads.hpp, and the values of their fields."""

from .._native import CompileReason, Kind, MapCache, MapLibrary, MapUnit

REQUEST, MAP, COMPILE = Kind.request, Kind.map, Kind.compile

ROW, FIT, TASK = MapUnit.row, MapUnit.fit, MapUnit.task
DATASETS, TRL = MapLibrary.datasets, MapLibrary.trl
JOBLIB, SCIKIT_LEARN = MapLibrary.joblib, MapLibrary.scikit_learn
NO_CACHE, HIT, NO_FILE = MapCache.none, MapCache.hit, MapCache.no_file
IN_MEMORY, DISABLED, UNHASHABLE = MapCache.in_memory, MapCache.disabled, MapCache.unhashable
FIRST, UNKNOWN, SHAPE, TYPE = CompileReason.first, CompileReason.unknown, CompileReason.shape, CompileReason.type
STRUCTURE, VALUE, NEW_FUNCTION = CompileReason.structure, CompileReason.value, CompileReason.new_function
