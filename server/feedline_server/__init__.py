"""The dispatcher: a gRPC shell around the scheduler. It never unpickles."""
