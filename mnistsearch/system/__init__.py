"""Files, signals, child processes and the machine's resources. Nothing here knows of studies."""
