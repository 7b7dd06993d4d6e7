"""Every SQL statement in Matins, one module to a table. All times are the database's."""
