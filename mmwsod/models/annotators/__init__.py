"""Models that find boxes from tags with no training."""
