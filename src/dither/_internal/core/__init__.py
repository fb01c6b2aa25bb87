"""The trusted core, the same for every kind of release. `docs/architecture.md` gives the order to read it in."""
