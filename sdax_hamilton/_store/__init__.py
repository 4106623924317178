"""Keeps bytes on disk under digests. It knows nothing of graphs, runs or fingerprints.

An SQLite index holds a record for each entry, with the value inside if it is small; a larger value
has a file of its own. Nothing that is read is believed until its checksum has been checked.
`docs/cache-format.md` describes what is on disk, which every later version must go on reading.
"""
