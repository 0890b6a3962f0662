"""The older name of `plait.hub.load_state_dict_from_url`."""

from plait.hub import load_state_dict_from_url as load_url

__all__ = ["load_url"]
