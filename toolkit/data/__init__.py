"""From a user's files to cases: typed columns, their schema, and the rows that go together."""
