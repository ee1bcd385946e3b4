"""The steps of `SparseNARX`, from logged signals to a verdict on the model."""
