"""Accuracy on real tables as users have them, beside abess, L1 and boosting."""
