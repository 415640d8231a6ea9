"""The rows of a model: how they are read, named, hashed, screened and held."""
