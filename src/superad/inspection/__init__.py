"""One image's path to a verdict: prepare, measure, judge, explain."""
