"""Sizes far above real use. Past them, a file is refused before it fills the memory."""

MAX_COLUMNS = 100_000
MAX_CLASSES = 20_000
MAX_SPARSE_FEATURES = 100_000_000
MAX_ROW_BYTES = 64 * 2**20
MAX_BLANK_LINES = 1_100_000  # one after another; a whole worksheet has fewer rows
MAX_WORKBOOK_BYTES = 2 * 2**30  # unpacked
MAX_EMPTY_CELLS = 5_000_000  # of a worksheet, beyond 20 for each filled one
# Real data shrinks 3 to 20 times, and rows that merely repeat shrink a few hundred times.
MAX_COMPRESSION_RATIO = 700
