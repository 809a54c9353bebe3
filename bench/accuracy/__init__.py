"""Seeded real jobs whose trouble is known, and how floodline's findings on them are scored."""
