"""Great Expectations suites for the input and for each output, and running them."""
