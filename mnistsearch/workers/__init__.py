"""Running trials on this machine: its devices, its training processes and their supervisor."""
