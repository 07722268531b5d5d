"""What Stepwell keeps: SQLite by default, Postgres by URL."""
