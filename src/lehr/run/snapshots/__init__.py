"""A run's state as plain data, which a checkpoint stores and an executor carries to its workers.

A snapshot is a list of nodes that JSON can hold, and the blocks of memory that its arrays look into. It keeps what a
search relies on and pickle would lose: arrays that overlap, records that are views, and alignment. What the caller
supplied, such as the problem and its functions, is only named.
"""
