"""What Activepieces' expressions, conditions and core pieces mean."""
