"""Fast paths for a CPU, most of them with a kernel in C."""
