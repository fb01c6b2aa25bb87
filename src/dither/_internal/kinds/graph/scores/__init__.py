"""How far a synthetic graph is from the real one."""
