"""The table of estimated times: each workload at its size, by Heddle and by its tuned rivals."""
