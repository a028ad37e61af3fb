"""One module for each file format. Each turns a file into records, and knows nothing of stories."""
