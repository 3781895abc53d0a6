"""The trainer's side of the service: its session with the dispatcher, and its links to workers."""
