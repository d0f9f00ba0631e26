"""Video logic: a client of the two scopes that decides what is worth detecting and reading."""
