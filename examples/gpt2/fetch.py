"""Prints the folder of a GPT-2 model, after fetching it from the model hub if need be. Usage: fetch.py NAME"""

import sys

from huggingface_hub import snapshot_download

print(snapshot_download(sys.argv[1], allow_patterns=["config.json", "model.safetensors", "vocab.json", "merges.txt"]))
