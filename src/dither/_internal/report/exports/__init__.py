"""All of a release's tables in one file, with what a reader needs beside them. This sees released values only."""
