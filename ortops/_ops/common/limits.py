"""Far above real use. csrc/core/limits.h holds the same numbers."""

MAX_TAGS = 16384
MAX_SEQUENCES = 2**24
MAX_PADDED_LENGTH = 2**24
MAX_PATHS = 1024
MAX_LOD_LEVELS = 64
