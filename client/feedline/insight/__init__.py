"""What users can see of a pipeline: its plan, and where its time goes."""
