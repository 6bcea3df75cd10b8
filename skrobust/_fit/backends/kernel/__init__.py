"""The built-in network on a CPU, compiled by Numba."""
