"""What one input may cost. Kubernetes stores no object above 1.5 MiB, so real use is far below."""

MIB = 1024 * 1024

MAX_FILE_BYTES = 32 * MIB
MAX_VALUES = 1_000_000  # keys, scalars, lists and mappings in one file
MAX_DEPTH = 100

# Aliases may add this much to a file. A copied value counts as its text plus VALUE_BYTES.
MAX_ALIAS_BYTES = 16 * MIB
VALUE_BYTES = 32
