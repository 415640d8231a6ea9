"""The labelling page: the file of labels, the model that learns beside it, and the routes."""
