"""`nearbayes serve`: one model over HTTP, with a page to try it."""
