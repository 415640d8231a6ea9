"""Semi-naive Bayes: tables over groups of up to four columns, whose evidence adds."""
