"""Score a model on labelled or spoiled pictures. Nothing here needs PyTorch."""
