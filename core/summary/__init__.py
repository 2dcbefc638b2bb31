"""A result's totals and the words for them. The engine counts; every table, page and map shows this record."""
