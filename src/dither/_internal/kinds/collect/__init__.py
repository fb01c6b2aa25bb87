"""The server's side of local differential privacy. Clients have paid already, so all of it is post-processing."""
