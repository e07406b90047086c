"""From files to findings. Pure functions, run in worker processes."""
