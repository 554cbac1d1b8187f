"""How often each default interval holds the truth on real tables, and how wide it is."""
