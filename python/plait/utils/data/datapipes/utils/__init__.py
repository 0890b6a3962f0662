"""Parts for pipes that read files."""

from plait.utils.data.datapipes.utils import common as common
from plait.utils.data.datapipes.utils import decoder as decoder
