"""Tables of tags, as people and spreadsheets save them."""
