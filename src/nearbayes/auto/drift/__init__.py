"""Whether new rows are like the training rows, judged without their labels."""
