"""Everything that is stored, as versioned structs that are apart from the public records.

A released field is never renamed, moved or given another default. A new field gets a default and
is not written while it has that value, so that old bytes and old hashes stay valid.
"""
