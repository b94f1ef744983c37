"""The operations that users call, a module for each. `mnistsearch` exports them by name."""
