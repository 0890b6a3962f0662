"""Where PyTorch's documentation tells users to import the parts of collation from."""

from plait.utils.data._utils import collate as collate
