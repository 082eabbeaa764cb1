"""`./dev bench verdicts`: whether the report names the one setting that slows each of 30 jobs, and spares its twin."""
