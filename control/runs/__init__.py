"""Starting, ending, retrying, showing and deleting runs."""
