"""The most that the reader takes. Each limit is far above real use."""

FIELD_CHARACTERS = 100_000
ROW_CHARACTERS = 10_000_000
ENDINGS = 1_000
SENTENCES = 10_000
COLUMNS = 20_000
NESTING = 32
EMPTY_LINES = 2_000_000
PROSE_CHARACTERS = 100_000_000
# Of a story that is checked.
STORY_CHARACTERS, SENTENCE_CHARACTERS = 1_000_000, 20_000

UNPACKED_BYTES = 4_000_000_000
XML_BYTES = 10_000_000
JSON_BYTES = 500_000_000
WORKBOOK_BYTES = 250_000_000
ROW_GROUP_BYTES = 1_000_000_000
ROW_GROUP_VALUES = 30_000_000
LOADED_BYTES = 1_250_000_000

# Prose packs about 3 to 1. Small files may pack as well as they like.
PACKING_RATIO = 200
SMALL_BYTES = 32_000_000


def most_unpacked(packed_bytes: int, ceiling: int = UNPACKED_BYTES) -> int:
    """The most bytes that a packed file of this size may unpack to."""
    return min(ceiling, max(SMALL_BYTES, PACKING_RATIO * packed_bytes))
