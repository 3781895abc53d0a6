"""Items per second on seven workloads, for Feedline, DataLoader and tf.data service."""
