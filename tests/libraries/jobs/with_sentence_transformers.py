"""Encoding with a pretrained model, similarities, and a step of a contrastive loss.

Timed: encoding 64 sentences with all-MiniLM-L6-v2.
"""

import sentence_transformers
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

import kit

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "A man is eating bread.",
    "Someone has lunch.",
    "The tide is coming in.",
    "Waves rise.",
]


def check():
    kit.download(MODEL, "model.safetensors")
    model = sentence_transformers.SentenceTransformer(MODEL)
    vectors = model.encode(SENTENCES, convert_to_tensor=True)
    (hits,) = sentence_transformers.util.semantic_search(vectors[:1], vectors)
    loss_of = MultipleNegativesRankingLoss(model, scale=2.0)
    pairs = [SENTENCES[::2], SENTENCES[1::2]]
    step = kit.trainer(model, lambda: loss_of([model.tokenize(side) for side in pairs], None))
    return {
        "vectors": kit.digest(vectors),
        "similarities": kit.digest(model.similarity(vectors, vectors)),
        "order": [hit["corpus_id"] for hit in hits],
        "losses": [step(), step()],
    }


def timed():
    model = sentence_transformers.SentenceTransformer(MODEL)
    sentences = [" ".join(SENTENCES[: 1 + i % 4]) for i in range(64)]
    return lambda: model.encode(sentences)


if __name__ == "__main__":
    kit.main(check, timed)
