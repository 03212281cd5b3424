"""What every model, score and search is built on. It knows no kind of target and no plugin."""
