"""Matching, conflicting, irrelevant and complementary pairs of media and caption, and data sets of them."""
