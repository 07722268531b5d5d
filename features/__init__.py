"""One folder for each feature. `app.py` lists them."""
