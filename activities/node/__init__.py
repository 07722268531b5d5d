"""Running JavaScript in Node: CODE steps and pieces from npm."""
