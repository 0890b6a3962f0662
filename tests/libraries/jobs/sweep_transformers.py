"""The architectures of `AutoModel`, shrunk, and each saved and loaded before it runs."""

import inspect
import tempfile

import torch
import transformers
import transformers.masking_utils
import transformers.modeling_layers
import transformers.modeling_utils
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

import kit

MAY_BE_RANDOM = True
MOST_PARAMETERS = 8_000_000
SIZES = {
    64: """hidden_size d_model n_embd dim embed_dim embedding_size emb_dim word_embed_proj_dim
        pooler_hidden_size projection_dim mamba_d_ssm lru_width output_hidden_size d_embed""",
    48: """intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim hidden_dim dff n_inner
        d_inner moe_intermediate_size shared_expert_intermediate_size ffn_hidden_size
        shared_intermediate_size intermediate_size_mlp dense_intermediate_size""",
    16: "head_dim d_kv d_head kv_lora_rank q_lora_rank v_head_dim kv_channels attention_head_dim",
    8: """qk_rope_head_dim qk_nope_head_dim rotary_dim num_experts num_local_experts
        n_routed_experts""",
    4: """num_attention_heads n_head n_heads num_heads encoder_attention_heads num_key_value_heads
        decoder_attention_heads""",
    2: """num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers depth
        num_decoder_layers num_experts_per_tok n_group""",
    1: "topk_group first_k_dense_replace",
    128: "vocab_size entity_vocab_size vocab_size_per_layer_input",
}
SMALL = {name: size for size, names in SIZES.items() for name in names.split()}
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def names():
    return list(MODEL_MAPPING_NAMES)


def shrunk(config):
    settings = {}
    for name, value in vars(config).items():
        if isinstance(value, transformers.PreTrainedConfig):
            settings[name] = shrunk(value).to_dict()
        elif type(value) is int and name in SMALL:
            settings[name] = min(value, SMALL[name]) if SMALL[name] < 4 else SMALL[name]
        elif type(value) is int and name.endswith(("token_id", "token_index")) and value > 127:
            settings[name] = 127 - len(settings) % 16
        elif name == "depths" and isinstance(value, list | tuple):
            settings[name] = [1] * len(value)
    return type(config)(**settings)


def pixels(config):
    config = getattr(config, "vision_config", config)
    size = getattr(config, "image_size", None) or 64
    size = (size, size) if isinstance(size, int) else size[-2:]
    frames = [config.num_frames] if hasattr(config, "num_frames") else []
    # With one image, PyTorch 2.16 can give batch norm a wrong gradient.
    return kit.normal(2, *frames, getattr(config, "num_channels", 3), *size)


def inputs_of(model):
    config, takes = model.config, inspect.signature(model.forward).parameters
    main, tokens = model.main_input_name, kit.integers(100, 2, 8, least=4)
    inputs = {}
    if main == "input_values":
        inputs[main] = kit.normal(2, 2000)
    elif main == "input_features":
        bins = getattr(config, "num_mel_bins", 80)
        inputs[main] = kit.normal(2, bins, 2 * getattr(config, "max_source_positions", 32))
    elif main == "pixel_values":
        inputs[main] = pixels(config)
    else:
        mask = torch.ones_like(tokens)
        mask[1, -2:] = 0
        inputs = {
            "input_ids": tokens,
            **({"attention_mask": mask} if "attention_mask" in takes else {}),
        }
        if "return_loss" in takes and "pixel_values" in takes:
            inputs["pixel_values"] = pixels(config)
    if "decoder_input_ids" in takes:
        inputs["decoder_input_ids"] = tokens[: len(inputs[main])]
    return inputs


def build(name, is_reloaded):
    if "timm" in name:
        raise ValueError("it only wraps another library")
    config = shrunk(transformers.AutoConfig.for_model(name))
    with torch.device("meta"):
        count = transformers.AutoModel.from_config(config).num_parameters()
    if count > MOST_PARAMETERS:
        raise ValueError(f"it still has {count} parameters")
    model = kit.filled(transformers.AutoModel.from_config(config))
    if is_reloaded:
        with tempfile.TemporaryDirectory() as folder:
            model.save_pretrained(folder)
            model = type(model).from_pretrained(folder)
    return model, inputs_of(model)
