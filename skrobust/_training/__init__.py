"""Training, shared by the estimators. The only package that imports skorch."""
