"""Arrays, kernels and launches: what a program does on the host."""
