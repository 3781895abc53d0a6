"""The pure part of the engine: events in, instructions out. No clock, thread or socket."""
