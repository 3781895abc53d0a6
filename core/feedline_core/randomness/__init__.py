"""Everything that decides random numbers. These constants define the stream."""
