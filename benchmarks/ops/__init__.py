"""The cost per element of each op and reader, in-process, at two sizes, beside tf.data."""
