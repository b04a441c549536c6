"""The reader and the writer of the BOP format."""
