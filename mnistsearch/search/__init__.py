"""The search policy: what to train next, and for how long. It knows no processes and no SQL."""
