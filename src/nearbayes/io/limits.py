"""Sizes far above real use. Past them, a file is refused before it fills the memory."""

MOST_COLUMNS = 100_000
MOST_CLASSES = 20_000
MAX_ROW_BYTES = 64 * 2**20  # characters
MAX_WORKBOOK_BYTES = 2 * 2**30  # bytes, unpacked
MAX_EMPTY_CELLS = 5_000_000  # of a worksheet, beyond 20 for each filled one
# Real data packs 3 to 20 times, and rows that merely repeat a few hundred times.
MAX_COMPRESSION_RATIO = 700
