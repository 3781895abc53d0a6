"""Other kinds of element and pipeline, through every interface."""
