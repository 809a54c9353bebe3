"""Seeded jobs of many ranks, in which it is known which grew first."""
