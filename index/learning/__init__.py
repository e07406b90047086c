"""Feature selection and classifiers whose fitted state is plain arrays."""
