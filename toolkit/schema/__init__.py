"""What each column of a table is and means: decided once, and then only applied."""
