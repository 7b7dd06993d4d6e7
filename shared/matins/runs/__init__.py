"""The life of a run, as every process sees it: admission, and each change of state."""
