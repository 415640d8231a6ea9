"""One weight for each view: how the weights are fitted, and how the pool then scores rows."""
