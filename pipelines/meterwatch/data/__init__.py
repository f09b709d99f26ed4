"""What the rest of the library works on: readings, days, tables and fleets."""
