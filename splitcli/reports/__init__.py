"""What people read. Nothing here prints: each returns text, or lines to be styled."""
