"""Finding a table's categories, bins and unit sizes privately, for synthesis and for regression."""
