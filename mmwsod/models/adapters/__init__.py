"""One adapter for each family of mmdet's heads. Each finds a head's positives, for maths that all share."""
