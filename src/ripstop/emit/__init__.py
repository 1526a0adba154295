"""From IR to C++, for the CPU and for CUDA."""
