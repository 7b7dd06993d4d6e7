"""The life of a run, as every process sees it: admission, changes of state and repair."""
