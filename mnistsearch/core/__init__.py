"""Values and pure functions that every other package shares. Nothing here does I/O."""
