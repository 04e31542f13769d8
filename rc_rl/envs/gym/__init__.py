"""Any Gymnasium environment: one Python object per agent, stepped in turn on the CPU."""
