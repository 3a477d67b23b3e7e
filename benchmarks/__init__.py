from gatsy.arrays.allocator import reuse_memory

# As the train stage does. Peers that run in this process get the same.
reuse_memory()
