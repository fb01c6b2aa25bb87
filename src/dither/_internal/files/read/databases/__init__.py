"""Tables that live in a database. They are copied from it, read-only, for as long as a request needs them."""
