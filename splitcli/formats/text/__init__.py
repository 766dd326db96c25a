"""CSV and JSON Lines: records that are found by an index, and copied as bytes."""
