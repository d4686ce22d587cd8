"""How much we take from a server. Each limit is far above real use; docs/odata.md lists them."""

MIB = 1024 * 1024

# Sizes of bodies count after decompression.
MAX_PAGE_BYTES = 64 * MIB
MAX_METADATA_BYTES = 64 * MIB
MAX_ERROR_BYTES = 1 * MIB
# For the one request that goes without $top, to learn whether the service offers deltas.
MAX_TRIAL_BYTES = 8 * MIB

# A parsed value takes a hundred bytes or more, however few it was sent in.
MAX_VALUES = 2_000_000
MAX_RECORD_CHARACTERS = 4_000_000
MAX_CHILDREN = 100_000
MAX_XML_DEPTH = 100
MAX_URL_CHARACTERS = 32_000
MAX_REDIRECTS = 5
MAX_EMPTY_PAGES = 1_000
MAX_RETRY_AFTER_SECONDS = 300
# A body that trickles in never trips the timeout of a single read.
MAX_TIMEOUTS_PER_BODY = 10
