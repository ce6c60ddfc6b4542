# Only the metrics.csv that every run writes.
name: csv
