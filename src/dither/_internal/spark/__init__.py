"""Spark as an engine. Each worker runs the one-machine engine on partitions that hold whole units.

Privacy. A unit's rows, of all tables, lie in exactly one partition (`loader`), and the partitions are fixed before the
charge. What a unit contributes is a function of its own rows and public facts (`core.sql`, `core.bounding.vectors`),
so the integer sum of the partitions' bounded aggregates is the aggregate of the whole data, with the same sensitivity.
Spark gives one result for each partition however often it computes it, and every task is a pure function of its
partition.

Only `cluster`, `connect` and `session` can be imported without the extra `spark`.
"""
