"""HTML: the page parser, the tree walker and the detection of hidden content."""
