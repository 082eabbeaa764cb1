"""`./dev bench tune`: what `tune` reaches beside a twin tuned by hand, and beside train-doctor."""
