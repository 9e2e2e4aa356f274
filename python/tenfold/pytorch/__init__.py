"""The PyTorch front end. Nothing imports it, or torch, until a PyTorch model is compiled."""
