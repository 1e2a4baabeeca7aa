"""Format 1, which held only a snapshot. It is read as plain namespaces, from which each family's summary is extracted.

All that is here describes the files of Lehr 0.1, so it uses their names and no class or kernel of today's families.
"""
