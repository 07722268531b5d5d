"""Running JavaScript in Node: code steps, and Activepieces pieces from npm.

The ways in are `code.run_code`, `actions.run_action`, `pieces.load_piece` and `connections.connection_value`.
"""
