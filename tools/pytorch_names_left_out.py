"""Why plait lacks each family of PyTorch's names; tools/pytorch_names.py prints these reasons.

A pattern is matched against a whole name without its `torch.`, such as `nn.DataParallel` or
`sparse`, and the first family that matches counts. Names that plait has are never looked up, so a
pattern may cover those too.
"""

from typing import NamedTuple


class Family(NamedTuple):
    title: str
    reason: str
    #: Regular expressions, with white space between them. `T.` stands for `torch` or `Tensor`.
    patterns: str


FAMILIES = (
    Family(
        "Sparse tensors",
        "Every tensor is strided. A second layout would need kernels of its own for most ops.",
        r"""
        sparse T.\w*sparse\w* T.(hspmm|smm|sspaddmm|coalesce|is_coalesced|to_dense|dense_dim)
        T.(ccol_|col_|crow_|row_)?indices(_copy)? T.values(_copy)? lobpcg
        """,
    ),
    Family(
        "Quantization and narrow types",
        "plait is made for training. It has no quantized kernels, and its float8 types only store.",
        r"""
        ao quantization nn\.(intrinsic|qat|quantizable|quantized) T.\w*quantize\w* T.q_\w+
        T.(qscheme|int_repr) qu?int\w+ u?int[1-7] bits?\w* float[48]_\w+ b?complex32 T.chalf
        nn\.functional\.(Scaling\w+|SwizzleType|quantize\w+|scaled_\w+|grouped_mm)
        """,
    ),
    Family(
        "Nested, masked and named tensors",
        "Each is a prototype in PyTorch. Pad to one shape, and pass a mask.",
        r"nested masked Tensor\.(is_nested|to_padded_tensor|name)",
    ),
    Family(
        "TorchScript, FX and PyTorch's compiler",
        "[`compile`](compile.md) and [`trace`](graphs.md) take their place, and run ordinary "
        "Python.",
        r"""
        jit\.\w+ fx package nativert contrib futures \w+Type Script\w+ Sym\w+ sym_\w+ parse_\w+
        AVG SUM AliasDb Argument ArgumentSpec Benchmark\w+ Block BufferDict CallStack Capsule Code
        CompilationUnit CompleteArgumentSpec ConcreteModuleTypeBuilder DeepCopyMemoTable
        \w+StorageContext ErrorReport ExecutionPlan FileCheck FunctionSchema Future Gradient
        GraphExecutorState IODescriptor JITException LiteScriptModule \w+Logger ModuleDict Node
        OperatorInfo ParameterDict PyTorchFile\w+ StaticModule ThroughputBenchmark TracingState Type
        Use Value fork wait cond while_loop import_ir_\w+ merge_type_\w+ unify_type_list
        Tensor\.reinforce
        T.(?!narrow)\w+_copy T.(as_strided_scatter|slice_inverse) func\.(functionalize|debug_unwrap)
        utils\.(mobile_optimizer|model_dump|bundled_inputs|show_pickle|throughput_benchmark|jit)
        """,
    ),
    Family(
        "Older forms of storages",
        "`UntypedStorage`, `TypedStorage` and `Tensor.set_` take their place.",
        r"""
        (cuda\.)?\w*Storage from_file as_strided_ empty_permuted
        Tensor\.(storage_type|as_strided_|const_data_ptr|dim_order)
        """,
    ),
    Family(
        "Other vendors' devices and libraries",
        "plait has CUDA and OpenCL, and further devices are [plug-ins](plugins.md).",
        r"""
        xpu mtia numa has_\w+ utils\.(mkldnn|hipify|backend_registration) backends\.\w+
        Tensor\.(is_|to_)?(ipu|maia|mkldnn|mtia|vulkan|xla|xpu)
        """,
    ),
    Family(
        "Internals of PyTorch's CUDA runtime",
        "plait has its own allocator, and replays graphs by itself; see [Devices](devices.md).",
        r"cuda\.\w+",
    ),
    Family(
        "Other ways to distribute",
        "plait [distributes](distributed.md) with data and spatial parallelism.",
        r"distributed\.\w+ nn\.(DataParallel|parallel\.\w+) Tensor\.is_distributed",
    ),
    Family(
        "Deprecated in PyTorch",
        "PyTorch's documentation gives the newer name of each.",
        r"""
        range chain_matmul set_default_tensor_type testing\.assert_allclose nn\.init\.\w+
        nn\.(Container|NLLLoss2d|CrossMapLRN2d) nn\.utils\.clip_grad_norm autograd\.variable
        Tensor\.(eig|symeig|solve|lstsq|resize|resize_as|volatile|cholesky|qr|lu)
        """,
    ),
    Family(
        "Builds and diagnostics",
        "They serve PyTorch's own extensions and logs. plait has [custom ops](extending.md) and "
        "[a profiler](graphs.md) of its own.",
        r"""
        hub monitor utils\.(cpp_\w+|model_zoo|collect_env|benchmark|bottleneck|viz|backcompat)
        utils\.(flop_counter|module_tracker|file_baton|debug_log) autograd\.(profiler\w*|kineto_\w+)
        """,
    ),
    Family(
        "PyTorch's plumbing",
        "These have no underscore, but serve PyTorch's own code or switch parts that plait lacks.",
        r"""
        functional types torch_version DispatchKey\w* ExcludeDispatchKeyGuard Tag
        FatalError AcceleratorError T.unsafe_\w+ \w*warn_always\w* [gs]et_deterministic_debug_mode
        init_num_threads get_device_module (nn\.functional\.)?(native_\w+|conv_tbc)
        Tensor\.(index|module_load|output_nr) fft\.Tensor nn\.(factory_kwargs|backends|cpp|grad)
        nn\.functional\.assert_int_or_pair nn\.utils\.rnn\.(PackedSequence_|bind)
        utils\.(hooks|weak|serialization|deterministic) utils\.data\.(DFIterDataPipe|[a-z_]+)
        autograd\.(NestedIOFunction|has_torch_function|\w*(multithreading|view_replay|layout)\w*)
        utils\.checkpoint\.(DefaultDeviceType|GraphExecGroup|check_\w+|detach_\w+|noop_\w+)
        utils\.checkpoint\.[gs]et_device_states distributions\.(transforms\.softplus|utils\.[RT])
        """,
    ),
    Family(
        "Modules that are named after what they hold",
        "Import the class or the function from the package above, such as `plait.optim`.",
        r"""
        optim\.(ada[a-z]+|asgd|lbfgs|[nr]adam|rmsprop|rprop|sgd|sparse_adam)
        nn\.utils\.(spectral_norm|weight_norm|fusion|init)
        """,
    ),
    Family("Not written yet", "Nothing in plait's design stands in their way.", r".*"),
)
