"""Finding trouble in a data set, without loading torch."""
