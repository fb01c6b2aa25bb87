"""Running counts and sums, released after every batch under one charge."""
