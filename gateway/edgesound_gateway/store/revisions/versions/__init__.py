"""One revision for each database format. A released revision never changes."""
