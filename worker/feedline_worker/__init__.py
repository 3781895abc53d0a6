"""The worker: a supervisor that runs no user code, and executors that do."""
