"""`tenfold.jit`: functions of NumPy arrays, traced into graphs."""
