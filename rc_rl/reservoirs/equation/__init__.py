"""Any delay equation as a reservoir. It is traced once, and compiled for each device."""
