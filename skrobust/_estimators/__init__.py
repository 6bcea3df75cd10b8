"""scikit-learn's face: parameters, checks, and methods that delegate."""
