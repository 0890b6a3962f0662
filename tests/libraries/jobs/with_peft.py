"""LoRA, DoRA and IA3 on a small Llama: training, saving, loading and merging.

Timed: a LoRA step of a 4-layer Llama of width 512 on 4 texts of 128 tokens.
"""

import tempfile

import peft
import torch
import transformers

import kit


def llama(width, layers):
    config = transformers.LlamaConfig(
        vocab_size=2 * width,
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=layers,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    return kit.filled(transformers.LlamaForCausalLM(config))


def adapted(base, config):
    model = peft.get_peft_model(base, config)
    with torch.no_grad():
        for seed, parameter in enumerate(p for p in model.parameters() if p.requires_grad):
            parameter.copy_(kit.normal(*parameter.shape, seed=seed) * 0.1 + (parameter.dim() == 1))
    return model


def trainer(model, tokens):
    return kit.trainer(model, lambda: model(tokens, labels=tokens).loss)


def check():
    results, tokens = {}, kit.integers(64, 2, 6)
    for name, config in {
        "LoRA": peft.LoraConfig(task_type="CAUSAL_LM", r=4),
        "DoRA": peft.LoraConfig(task_type="CAUSAL_LM", r=4, use_dora=True),
        "IA3": peft.IA3Config(task_type="CAUSAL_LM"),
    }.items():
        model = adapted(llama(32, 2), config)
        step = trainer(model, tokens)
        results[name] = [step() for _ in range(3)]
        with tempfile.TemporaryDirectory() as folder:
            model.save_pretrained(folder)
            merged = peft.PeftModel.from_pretrained(llama(32, 2), folder).merge_and_unload()
        results[f"{name}, merged"] = kit.digest(merged(tokens).logits)
    return results


def timed():
    model = adapted(llama(512, 4), peft.LoraConfig(task_type="CAUSAL_LM"))
    return trainer(model, kit.integers(1024, 4, 128))


if __name__ == "__main__":
    kit.main(check, timed)
