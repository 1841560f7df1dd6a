"""Times the search from Python, beside the memory floor and beside other libraries."""
