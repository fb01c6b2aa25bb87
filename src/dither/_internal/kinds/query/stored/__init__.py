"""Asking again for free. A query's release keeps its noisy tables, and later statements are answered from those alone.

`tables` is the stored form, `gathering` makes it, `derivation` reads new tables off it with `cells` and `sums`, and
`plan` answers a request. Nothing here sees private data.
"""
