"""A book: several tables of the same rows, whose counts and sums are measured together and agree with each other.

`layout` finds the books in a request. `run` then has `variables` find each key's values once, `design` share out the
budget, and `joint` measure. The rest is post-processing: `basis` combines the measurements, `support` says which cells
can have rows, and `agreement` and `rounding` make the `tables` add up. `members` hands those to the statements.
"""
