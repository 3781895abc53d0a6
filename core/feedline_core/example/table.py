"""The tables that the kernel reads and writes."""

import numpy as np

# The kinds of list, by the tag that each has in a `Feature` message.
BYTES_LIST, FLOAT_LIST, INT64_LIST = 0x0A, 0x12, 0x1A

# A slot is one wanted key. Its row in the table of slots:
SLOT = np.dtype(
    [
        (name, np.int64)
        for name in (
            "key_start",  # Where the constants hold its key.
            "key_size",
            "key_head",  # The key's first eight bytes, as a number.
            "kind",
            "size",  # How many values a record must hold, or ANY.
            "stride",  # With ANY size, what their number must be a multiple of.
            "required",
            "dense",
            "scalar_kind",  # The kind if the scan decodes just one number, or else NO_SCALAR.
            "listed",  # Its row in the table of lists, or DECODED if the scan decodes its values.
            "width",  # How many bytes the scan decodes from each record,
            "target",  # where in its output the first record's go,
            "default",  # and where the constants hold those of a record that has none.
            "found_start",  # The kernel's notes on the current record.
            "found_stop",
        )
    ]
)
ANY = DECODED = NO_SCALAR = -1

# For each listed slot and each record, the table of lists says where the values are:
START, STOP, COUNT = range(3)

# For each record, the table of faults holds one of these, the slot, and what was found.
FINE, NOT_AN_EXAMPLE, MALFORMED, MISSING, WRONG_KIND, WRONG_SIZE = range(6)
