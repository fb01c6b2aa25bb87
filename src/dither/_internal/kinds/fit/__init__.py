"""Linear regression, logistic regression and naive Bayes, on columns whose ranges are found privately."""
