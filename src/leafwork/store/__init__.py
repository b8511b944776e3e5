"""Every SQL statement, and the connections that run them."""
