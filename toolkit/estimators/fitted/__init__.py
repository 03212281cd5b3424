"""What a fit leaves and a saved model holds. It predicts without importing scikit-learn."""
