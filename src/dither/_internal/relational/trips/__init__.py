"""A table as trips: reading them, and the opaque handles on them."""
