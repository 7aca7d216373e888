"""What is kept: the store and its back ends, key names, plans, claims, packs, journal."""
