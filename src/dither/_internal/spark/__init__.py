"""Spark as an engine. It scans, shuffles and stores; each worker runs the one-machine engine on piles of whole units.

Privacy. A unit's rows, of all tables, lie in exactly one pile (`loader`), and the piles are fixed before the charge.
What a unit contributes is a function of its own rows and public facts (`core.sql`, `core.bounding.vectors`), so the
integer sum of the piles' bounded aggregates is the aggregate of the whole data, with the same sensitivity. Spark gives
one result for each partition however often it computes it, and every task is a pure function of its pile.

Only `cluster` and `session` can be imported without the extra `spark`.
"""
