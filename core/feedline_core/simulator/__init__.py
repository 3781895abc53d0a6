"""A cluster with no sockets, no processes and no clock, for testing schedules."""
