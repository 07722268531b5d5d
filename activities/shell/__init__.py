"""Running a script: its placeholders, its process group and its output."""
