"""TorchScript, FX and Dynamo. plait runs Python itself, so their marks on code change nothing."""

import builtins
import contextlib
import typing
from typing import Any

import plait
from plait import compiler
from plait.compat._additions import answer, at, hint_within, provide
from plait.compat._lacking import lack


@at("""
    jit.script jit.script_method jit.script_if_tracing jit._script_if_tracing jit.export jit.unused
    jit.interface jit.freeze jit.optimize_for_inference jit.trace jit.trace_module fx.wrap
    jit._overload jit._overload_method _jit_internal._overload _jit_internal._overload_method
    _jit_internal.unused _jit_internal.export _jit_internal._copy_to_script_wrapper
    compiler.allow_in_graph compiler.assume_constant_result compiler.nested_compile_region
    _dynamo.allow_in_graph _dynamo.assume_constant_result _dynamo.disallow_in_graph
    _dynamo.forbid_in_graph _dynamo.nonstrict_trace
""")
def _itself(obj: Any = None, *_arguments: Any, **options: Any) -> Any:
    """Returns its function or module, which computes what a compiled one would."""
    return next((options[name] for name in ("func", "mod", "fn") if name in options), obj)


@at("jit.ignore _jit_internal.ignore")
def _ignore(drop: Any = False, **_options: Any) -> Any:
    return _itself if isinstance(drop, bool) else drop


@at("jit.annotate")
def _annotate(the_type: object, the_value: Any) -> Any:
    return the_value


@at("jit.isinstance")
def _isinstance(obj: object, target_type: Any) -> bool:
    """`isinstance` that also takes types such as `list[Tensor]`."""
    origin, parts = typing.get_origin(target_type), typing.get_args(target_type)
    if builtins.isinstance(target_type, tuple) or origin in (typing.Union, type(int | str)):
        return any(_isinstance(obj, each) for each in parts or target_type)
    if origin is None:
        return target_type is Any or builtins.isinstance(obj, target_type)
    held: Any = obj
    if not builtins.isinstance(obj, origin):
        return False
    if origin is dict:
        return all(_isinstance(item, tuple[parts]) for item in held.items())  # type: ignore[valid-type]
    if origin is tuple and ... not in parts:
        return len(held) == len(parts) and all(map(_isinstance, held, parts))
    return all(_isinstance(item, parts[0]) for item in held)


@at("jit.ScriptModule ScriptModule jit._script.ScriptModule")
class _ScriptModule(plait.nn.Module):
    """An ordinary module. What `script` returns is no instance of it."""


@at("jit.TracerWarning")
class _TracerWarning(Warning):
    """Programs filter it, and nothing gives it."""


hint_within("""
    jit.optimized_execution jit.fuser compiler.set_stance _dynamo.config.patch
    _inductor.config.patch _dynamo.patch_dynamo_config
""")


# plait's `vmap` can index by a sample's number without being told.
provide("_dynamo._trace_wrapped_higher_order_op.TransformGetItemToIndex", contextlib.nullcontext)


class _Sizes:
    """`BroadcastingList2[int]` and the like, which only annotate."""

    def __class_getitem__(cls, _: object) -> type:
        return cls


for _name in ("Any", "Dict", "List", "Optional", "Tuple", "Union"):
    provide(f"jit.annotations.{_name} _jit_internal.{_name}", getattr(typing, _name))
for _count in "123":
    provide(
        f"jit.annotations.BroadcastingList{_count} _jit_internal.BroadcastingList{_count}", _Sizes
    )
provide("_jit_internal.Final", typing.Final)

provide("_dynamo.disable _disable_dynamo _compile._disable_dynamo", compiler.disable)
provide("_dynamo.reset", compiler.reset)
provide("_dynamo.is_compiling _utils.is_compiling", compiler.is_compiling)
answer("compiler.is_dynamo_compiling compiler.is_exporting _jit_internal.is_scripting", False)
answer("fx._symbolic_trace.is_fx_tracing fx._symbolic_trace.is_fx_symbolic_tracing", False)
answer("_dynamo.eval_frame.is_dynamo_supported _dynamo.is_dynamo_supported", True)
answer("_C._get_tracing_state", None)
# Speed hints. Each shape gets a graph of its own, and graphs are replayed without being asked.
answer(
    """
    _dynamo.mark_static_address _dynamo.mark_static _dynamo.mark_dynamic _dynamo.maybe_mark_dynamic
    _dynamo.graph_break _dynamo.decorators.mark_unbacked compiler.cudagraph_mark_step_begin
    _inductor.cudagraph_mark_step_begin jit.enable_onednn_fusion jit.set_fusion_strategy
    _C._jit_set_profiling_executor _C._jit_set_profiling_mode _C._jit_set_texpr_fuser_enabled
    _C._jit_set_nvfuser_enabled _C._jit_override_can_fuse_on_cpu _C._jit_override_can_fuse_on_gpu
    """,
    None,
)
provide("_dynamo.config.cache_size_limit _dynamo.config.recompile_limit", 8)
provide("_dynamo.config.suppress_errors _dynamo.config.verbose", False)
provide("_dynamo.config.capture_scalar_outputs _inductor.config.fx_graph_cache", False)

# No size is ever symbolic.
provide("sym_float", float)
provide("sym_int", int)
provide("sym_max", max)
provide("sym_min", min)
for _name in ("guard_or_false", "guard_or_true", "guard_size_oblivious", "statically_known_true"):
    provide(f"fx.experimental.symbolic_shapes.{_name}", bool)

lack("""
    jit.save jit.load jit.fork jit.wait _C.Graph _C.Value _C.Node _C.ScriptFunction _C.ScriptMethod
    _C.ScriptModule _C.Block _dynamo.optimize _dynamo.export _dynamo.explain
    _higher_order_ops.associative_scan.associative_scan _higher_order_ops.scan.scan
""")
provide("nn.attention.flex_attention._DEFAULT_SPARSE_BLOCK_SIZE", 128)
