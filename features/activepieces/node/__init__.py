"""Running JavaScript in Node: code steps, and pieces from npm."""
