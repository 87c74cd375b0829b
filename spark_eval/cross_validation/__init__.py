"""Cross-validation of Spark ML and scikit-learn estimators."""
