"""Published models, for the tests that need them."""

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError


def download(model, file):
    """Its path. The test is skipped if the file is neither cached nor within reach."""
    try:
        return hf_hub_download(model, file)
    except LocalEntryNotFoundError:
        pytest.skip(f"offline: {file} of {model} cannot be downloaded from Hugging Face")
