"""Values: no I/O."""
