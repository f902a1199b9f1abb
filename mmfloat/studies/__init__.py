"""Studies: several configs trained alike, and compared."""
