"""`from_pretrained`, `generate`, two pipelines, and a `Trainer` that resumes.

Timed: a training step of DistilBERT on 8 texts of 128 tokens.
"""

import tempfile

import safetensors.numpy
import torch
import transformers

import kit

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
WRITER = "distilbert/distilgpt2"


def pretrained():
    stored = safetensors.numpy.load_file(kit.download(CLASSIFIER, "model.safetensors"))
    classify = transformers.pipeline("text-classification", CLASSIFIER)
    (verdict,) = classify("A slow start, and then a wonderful film.")
    loaded = classify.model.state_dict()
    assert len(stored) > 100
    assert all((loaded[name].numpy() == values).all() for name, values in stored.items())

    write = transformers.pipeline("text-generation", WRITER)
    (greedy,) = write("The capital of France is", max_new_tokens=8, do_sample=False)
    prompt = write.tokenizer("Once upon a time", return_tensors="pt")
    beams = write.model.generate(**prompt, max_new_tokens=5, num_beams=3, do_sample=False)
    # With one candidate, sampling is greedy.
    sampled = write.model.generate(**prompt, max_new_tokens=5, do_sample=True, top_k=1, top_p=0.9)
    return {
        "label": verdict["label"],
        "score": verdict["score"],
        "text": greedy["generated_text"],
        "beams": beams.tolist(),
        "sampled": sampled.tolist(),
    }


def train(folder, dropout, size=4, resume=None):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.BertConfig(
        vocab_size=50,
        num_hidden_layers=2,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
        **sizes,
    )
    model = kit.filled(transformers.BertForSequenceClassification(config))
    samples = [{"input_ids": kit.integers(50, 6, seed=i), "labels": i % 2} for i in range(16)]
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=6,
        save_steps=3,
        learning_rate=1e-3,
        per_device_train_batch_size=size,
        report_to=[],
        use_cpu=True,
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(model, arguments, train_dataset=samples, eval_dataset=samples)
    trainer.train(resume_from_checkpoint=resume)
    return model, trainer.evaluate()["eval_loss"]


def check():
    results = pretrained()
    with tempfile.TemporaryDirectory() as folder:
        # Each step takes all samples, since the two frameworks shuffle differently.
        _, results["loss"] = train(folder, 0.0, size=16)
        whole, _ = train(folder, 0.1)
        resumed, _ = train(folder, 0.1, resume=f"{folder}/checkpoint-3")
        saved = type(whole).from_pretrained(f"{folder}/checkpoint-6")
        for other in (resumed, saved):
            assert all(map(torch.equal, whole.parameters(), other.parameters()))
    return results


def timed():
    model = transformers.AutoModelForSequenceClassification.from_pretrained(CLASSIFIER).train()
    tokens, labels = kit.integers(30000, 8, 128), kit.integers(2, 8)
    return kit.trainer(model, lambda: model(tokens, labels=labels).loss, 1e-5)


if __name__ == "__main__":
    kit.main(check, timed)
