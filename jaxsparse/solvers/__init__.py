"""One algorithm a module, each with `init`, `step` and `finish`."""
