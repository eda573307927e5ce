"""A linear CRF: sparse hashed features of each word's context, beside public dense ones."""
