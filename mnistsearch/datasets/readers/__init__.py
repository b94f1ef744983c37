"""A module for each file format. Each gives a `Found`, which `splits` checks and splits."""
