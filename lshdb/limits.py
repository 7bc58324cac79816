"""The stated limits on input. docs/limits.md lists them."""

DOCUMENT_BYTES = 64 << 20
METADATA_BYTES = 8 << 20
METADATA_DEPTH = 64
# A B-tree entry holds about 2,700 bytes.
ID_BYTES = 2000
NAME_CHARACTERS = 200
SHINGLE_SIZE = 64
NUM_PERM = 4096
# One line or row of a file: room for a whole document and its escapes.
RECORD_CHARACTERS = 2 * DOCUMENT_BYTES
# A PDF or docx, whose pictures are not text; and the unpacked XML that a docx or xlsx reader must hold.
CONTAINER_BYTES = 256 << 20
# A zip that is read as a folder, with the zips inside it: what it unpacks to, its files, and how deep those zips lie.
ZIP_BYTES = 4 << 30
ZIP_FILES = 100_000
ZIP_DEPTH = 8
TEMPLATE_CHARACTERS = 200_000
GAP_WORDS = 100
# Of a set, so that the sum of two stays finite.
WEIGHT = 1e307
# In one run of clean, which packs two row numbers into 64 bits.
ROWS_CLEANED = 2_000_000_000
