"""A skorch net: for GPUs, modules, losses of the user's, callbacks and L-BFGS."""
