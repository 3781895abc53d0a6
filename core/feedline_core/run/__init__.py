"""Runs tasks: on an executor, or in the process that reads."""
