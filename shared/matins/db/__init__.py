"""SQLAlchemy's engine, the tables and every statement. All times are the database's."""
