"""What runs a loader's passes.

`order` decides which samples make each batch, and an engine loads them: `in_process`, `native` or
`processes`. The last drives a `pool` of processes that each run `worker`.
"""
