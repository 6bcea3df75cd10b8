"""The sections that classifiers and regressors share."""
