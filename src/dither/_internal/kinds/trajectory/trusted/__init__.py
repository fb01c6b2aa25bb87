"""Private rows as trips, and the handles on them."""
