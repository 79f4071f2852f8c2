"""Any table that a user gives, as a DataFrame. `careb.tables.reading` is the way in."""
