"""Post-processing that several kinds share."""
