"""Prints transformers' tokens and logits for `real_models.rs`.

Arguments: a SQuAD file, the length and the overlap of excerpts, a window, and models.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

data, length, overlap, window, *sources = sys.argv[1:]
articles = json.loads(Path(data).read_text(encoding="utf-8"))["data"]
paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]


@torch.no_grad()
def excerpts(source: str) -> Iterator[dict[str, object]]:
    model, loading = AutoModelForQuestionAnswering.from_pretrained(source, output_loading_info=True)
    assert not loading["missing_keys"] and not loading["unexpected_keys"], loading
    cut = AutoTokenizer.from_pretrained(source)(
        [qa["question"] for paragraph in paragraphs for qa in paragraph["qas"]],
        [paragraph["context"] for paragraph in paragraphs for _ in paragraph["qas"]],
        max_length=int(length),
        stride=int(overlap),
        truncation="only_second",
        return_overflowing_tokens=True,
    )
    for encoding in cut.encodings:
        inputs = {"input_ids": torch.tensor([encoding.ids])}
        if model.config.model_type == "bert":
            inputs["token_type_ids"] = torch.tensor([encoding.type_ids])
        local = torch.tensor([sequence == 1 for sequence in encoding.sequence_ids])
        places = torch.arange(len(local))
        unseen = local & local[:, None] & ((places - places[:, None]).abs() > int(window))
        excerpt: dict[str, object] = {"ids": encoding.ids}
        for name, mask in [("dense", None), ("windowed", -1e9 * unseen[None, None])]:
            output = model(**inputs, attention_mask=mask)
            excerpt[name] = torch.cat([output.start_logits, output.end_logits]).T.tolist()
        yield excerpt


print(json.dumps([list(excerpts(source)) for source in sources]))
