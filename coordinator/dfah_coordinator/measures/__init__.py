"""Pure functions from outcomes to measures. Nothing here does I/O."""
