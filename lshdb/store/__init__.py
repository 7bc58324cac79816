"""Everything that speaks SQL. Each module reads its statements from the file of its name in sql/."""
