"""Everything that is written to OUT."""
